import { createHash, randomUUID } from 'node:crypto';
import type { FlowContext } from '../../change/context.ts';
import { messageOf, TailraceError } from '../../change/error.ts';
import { databaseOf } from '../../clients/mysql-url.ts';
import { select } from '../../clients/mysql.ts';
import type { Options } from './options.ts';
import type { Server } from './server.ts';

/** The server ends a session that is silent for this long, and frees its lock. */
const SILENCE_SECONDS = 15;
const PING_MILLISECONDS = 3000;
const PING_TIMEOUT_MILLISECONDS = 10_000;
/** An owner that has just let go may not have been noticed yet. */
const WAIT_SECONDS = 1;

/** Names are shared by the whole server, and have at most 64 characters. */
export function lockName({ url, temporary }: Options, { name, sinkName }: FlowContext): string {
  const owner = temporary ? randomUUID() : JSON.stringify([databaseOf(url), name, sinkName]);
  const digest = createHash('sha256').update(owner).digest('hex').slice(0, 16);
  return `${`tailrace:${name}:${sinkName}`.slice(0, 47)}:${digest}`;
}

export async function isLocked(server: Server, name: string): Promise<boolean> {
  return (await server.value('SELECT IS_FREE_LOCK(?)', [name])) === '0';
}

/** Holds the lock until the server is closed, and closes it if the lock may be lost. */
export async function holdLock(server: Server, name: string): Promise<void> {
  const connection = await server.connect();
  try {
    await connection.query(`SET wait_timeout = ${SILENCE_SECONDS}`);
    const [row] = await select<{ taken: unknown }>(connection, 'SELECT GET_LOCK(?, ?) AS taken', [name, WAIT_SECONDS]);
    if (Number(row!.taken) !== 1) throw new TailraceError('busy', `Another process holds the lock ${name}.`);
  } catch (error) {
    throw server.failure(error);
  }

  const lose = (cause: unknown): void => {
    clearInterval(pings);
    server.close(new TailraceError('unavailable', `The lock on MySQL was lost: ${messageOf(cause)}`, { cause }));
  };
  const pings = setInterval(() => {
    connection.query({ sql: 'DO 0', timeout: PING_TIMEOUT_MILLISECONDS }).catch(lose);
  }, PING_MILLISECONDS).unref();
  connection.on('error', lose);
}
