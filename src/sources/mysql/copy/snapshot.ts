import { TailraceError } from '../../../change/error.ts';
import type { Row } from '../../../change/row.ts';
import type { Snapshot } from '../../../change/source.ts';
import { qualifiedName, type Table } from '../../../change/table.ts';
import { destroy, errorNumber, qualified, select, type Connection } from '../../../clients/mysql.ts';
import { startOf } from '../binlog/group.ts';
import { isBefore } from '../binlog/place.ts';
import { parseGtid, parseGtidSet } from '../gtids.ts';
import { NO_SUCH_TABLE } from '../schema/catalog.ts';
import { snapshotPlace, type Server } from '../server.ts';
import { readingOf } from './reading.ts';
import { Result } from './result.ts';

const BEGIN = 'START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY';
const QUIET_TRIES = 100;
const LOCK_DENIED = [1044, 1142];
const PIECE_BYTES = 1 << 20;

/** One consistent read of a keyless table, and exactly the transactions that it shows. */
export async function openSnapshot(server: Server, table: Table): Promise<Snapshot> {
  const connection = await server.connect();
  try {
    await connection.query('SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ');
    const begin = (await server.facts()).dialect === 'mariadb' ? beginOnMariadb : beginOnMysql;
    const includes = await begin(connection, server, table);
    // This keeps DDL off the table until the snapshot ends.
    await connection.query(`SELECT 1 FROM ${qualified(table)} LIMIT 0`).catch((error: unknown) => {
      if (!NO_SUCH_TABLE.includes(errorNumber(error) ?? 0)) throw error;
    });
    const reading = await readingOf(connection, table);
    async function* rows(): AsyncGenerator<Row[]> {
      if (!reading) return;
      try {
        const result = new Result(connection, reading.columns, table.columns.length, `FROM ${qualified(table)}`);
        while (!result.isDone) yield await result.read(PIECE_BYTES);
      } catch (error) {
        throw server.failure(error);
      }
    }
    return {
      rows: rows(),
      outdated: reading?.outdated ?? true,
      includes,
      close: async () => destroy(connection),
    };
  } catch (error) {
    destroy(connection);
    throw server.failure(error);
  }
}

async function beginOnMariadb(connection: Connection): Promise<Snapshot['includes']> {
  await connection.query(BEGIN);
  const place = await snapshotPlace(connection);
  return ({ transaction }) => isBefore(startOf(transaction), place);
}

function showing(executed: string): Snapshot['includes'] {
  const gtids = parseGtidSet('mysql', executed);
  return ({ transaction }) => gtids.has(parseGtid(transaction.id));
}

/** MySQL does not say what a snapshot shows, so it must begin at a moment when nothing that matters is committing. */
async function beginOnMysql(connection: Connection, server: Server, table: Table): Promise<Snapshot['includes']> {
  const variable = async (name: string): Promise<string> =>
    (await select<{ value: string }>(connection, `SELECT @@global.${name} AS value`))[0]!.value;
  for (let tries = 0; tries < QUIET_TRIES; tries++) {
    const executed = await variable('gtid_executed');
    await connection.query(BEGIN);
    const isQuiet = (await variable('gtid_owned')) === '' && (await variable('gtid_executed')) === executed;
    if (isQuiet) return showing(executed);
  }

  // The server is never quiet, so this one table is held still for three round trips.
  const locker = await server.connect();
  try {
    await locker.query('SET lock_wait_timeout = 1');
    await locker.query(`LOCK TABLES ${qualified(table)} READ`);
    await connection.query(BEGIN);
    return showing(await variable('gtid_executed'));
  } catch (cause) {
    if (!LOCK_DENIED.includes(errorNumber(cause) ?? 0)) throw cause;
    throw new TailraceError(
      'setup',
      `${qualifiedName(table)} has no key, and the server is too busy to copy it unlocked.`,
      {
        remedy: 'Give it a primary key, or grant LOCK TABLES as "tailrace sql" prints it.',
        cause,
      },
    );
  } finally {
    destroy(locker);
  }
}
