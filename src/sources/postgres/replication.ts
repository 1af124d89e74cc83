import type pg from 'pg';
import { TailraceError } from '../../change/error.ts';
import type { Query } from '../../clients/postgres-session.ts';
import { Wire } from '../../clients/postgres-wire.ts';
import { connect, destroy, identifier, postgresError, sqlState } from '../../clients/postgres.ts';
import { parseLsn, type Lsn } from './position.ts';
import { APPLICATION_NAME, type Server } from './preflight.ts';
import { unlessOvertaken } from './slot.ts';
import { oldestWriter } from './status.ts';

const STATUS_INTERVAL_MS = 3000;
/** A silent owner loses the slot after this long. */
const SENDER_TIMEOUT = '15s';
/** Making a slot waits for open transactions. The server must give up by itself, or a half-made slot outlives us. */
const CREATION_TIMEOUT = '5s';

const INSUFFICIENT_PRIVILEGE = '42501';
const LOCK_NOT_AVAILABLE = '55P03';
const OBJECT_IN_USE = '55006';
const DUPLICATE_OBJECT = '42710';
const CONFIGURATION_LIMIT_EXCEEDED = '53400';

/** The server's history: where each earlier timeline ended, and how far the present one has come. */
export interface History {
  readonly system: string;
  readonly timeline: number;
  readonly ends: ReadonlyMap<number, bigint>;
}

/** A connection to a walsender. It alone decides what the server is told, and when. */
export class Replication {
  readonly history: History;
  readonly pid: number;
  readonly #client: pg.Client;
  readonly #url: string;
  readonly #server: Server;
  #wire: Wire | undefined;
  #status: NodeJS.Timeout | undefined;
  #confirmed: Lsn = 0;

  private constructor(client: pg.Client, url: string, server: Server, history: History, pid: number) {
    this.#client = client;
    this.#url = url;
    this.#server = server;
    this.history = history;
    this.pid = pid;
  }

  static async open(url: string, server: Server): Promise<Replication> {
    const named = new URL(url);
    named.searchParams.set('application_name', APPLICATION_NAME);
    const client = await connect(named.href, { replication: 'database', query_timeout: 60_000 }).catch(
      (cause: unknown) => {
        if (sqlState(cause) !== INSUFFICIENT_PRIVILEGE) throw cause;
        const role = identifier(server.user);
        throw new TailraceError('setup', `Role ${server.user} may not use replication.`, {
          remedy: `Run: ALTER ROLE ${role} REPLICATION; (on RDS and Aurora: GRANT rds_replication TO ${role};)`,
          cause,
        });
      },
    );
    try {
      await client.query(`SET wal_sender_timeout = '${SENDER_TIMEOUT}'; SET lock_timeout = '${CREATION_TIMEOUT}'`);
      const { rows } = await client.query<{ pid: number }>('SELECT pg_backend_pid() AS pid');
      return new Replication(client, url, server, await readHistory(client), rows[0]!.pid);
    } catch (error) {
      destroy(client);
      throw postgresError(error, url);
    }
  }

  async createSlot(name: string, temporary: boolean, query: Query): Promise<void> {
    const settings = this.#server.version >= 17 && !temporary ? `(SNAPSHOT 'nothing', FAILOVER)` : 'NOEXPORT_SNAPSHOT';
    try {
      await this.#client.query(
        `CREATE_REPLICATION_SLOT ${identifier(name)} ${temporary ? 'TEMPORARY' : ''} LOGICAL pgoutput ${settings}`,
      );
    } catch (cause) {
      const state = sqlState(cause);
      if (state === DUPLICATE_OBJECT) throw busy(name);
      if (state === LOCK_NOT_AVAILABLE) throw await blockedCreation(name, query);
      if (state !== CONFIGURATION_LIMIT_EXCEEDED) throw postgresError(cause, this.#url);
      throw new TailraceError('setup', 'All replication slots are taken.', {
        remedy: 'Drop one that is not used (see pg_replication_slots), or raise max_replication_slots and restart.',
      });
    }
  }

  /** Takes the slot, and has the server stream from the position that was last confirmed. */
  async start(slot: string, publication: string): Promise<Wire> {
    // Before version 15, a server that skips a huge transaction answers nothing meanwhile.
    const wire = new Wire(this.#client, this.#url, this.#server.version >= 15 ? 20_000 : 300_000);
    this.#wire = wire;
    const options = `proto_version '1', messages 'true', publication_names '${identifier(publication).replaceAll("'", "''")}'`;
    await wire.query(`START_REPLICATION SLOT ${identifier(slot)} LOGICAL 0/0 (${options})`).catch((error: unknown) => {
      throw sqlState(error) === OBJECT_IN_USE ? busy(slot) : unlessOvertaken(error);
    });
    // On a timer of its own, as the server's request for it may be stuck behind data that we are not ready to read.
    this.#status = setInterval(() => this.#report(this.#confirmed, this.#confirmed, true), STATUS_INTERVAL_MS);
    return wire;
  }

  confirm(lsn: Lsn): void {
    this.#confirmed = lsn;
    this.#report(lsn, lsn, false);
  }

  /** A server that is shutting down waits for our position. With none flushed it takes the one received, and keeps its WAL. */
  answer(received: Lsn): void {
    this.#report(received, 0, false);
  }

  async close(): Promise<void> {
    clearInterval(this.#status);
    if (this.#wire) await this.#wire.close();
    else destroy(this.#client);
  }

  #report(received: Lsn, flushed: Lsn, wantsReply: boolean): void {
    const status = Buffer.alloc(34);
    status.write('r');
    status.writeBigUInt64BE(BigInt(received), 1);
    status.writeBigUInt64BE(BigInt(flushed), 9);
    status.writeBigUInt64BE(BigInt(flushed), 17);
    status.writeBigInt64BE(BigInt(Date.now() - Date.UTC(2000, 0)) * 1000n, 25);
    status.writeUInt8(Number(wantsReply), 33);
    this.#wire?.send('d', status);
  }
}

export function busy(slot: string): TailraceError {
  return new TailraceError('busy', `Another process is reading slot ${slot}.`);
}

async function readHistory(client: pg.Client): Promise<History> {
  const { rows } = await client.query<{ systemid: string; timeline: string | number; xlogpos: string }>(
    'IDENTIFY_SYSTEM',
  );
  const timeline = Number(rows[0]!.timeline);
  const ends = new Map([[timeline, parseLsn(rows[0]!.xlogpos)]]);
  if (timeline > 1) {
    const history = await client.query<{ content: string }>(`TIMELINE_HISTORY ${timeline}`);
    for (const [, earlier, end] of history.rows[0]!.content.matchAll(/^(\d+)\s+(\S+)/gm)) {
      ends.set(Number(earlier), parseLsn(end!));
    }
  }
  return { system: rows[0]!.systemid, timeline, ends };
}

async function blockedCreation(slot: string, query: Query): Promise<TailraceError> {
  const oldest = await oldestWriter(query);
  const message = `Slot ${slot} cannot be made while a transaction is open. ${oldest?.message ?? ''}`;
  return new TailraceError('unavailable', message.trim(), { remedy: oldest?.remedy });
}
