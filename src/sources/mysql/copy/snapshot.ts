import type { Logger } from '../../../change/logger.ts';
import type { Row } from '../../../change/row.ts';
import type { Snapshot } from '../../../change/source.ts';
import { qualifiedName, type Table } from '../../../change/table.ts';
import { destroy, errorNumber, qualified, type Connection } from '../../../clients/mysql.ts';
import { startOf } from '../binlog/group.ts';
import { isBefore } from '../binlog/place.ts';
import { parseGtid } from '../gtids.ts';
import { NO_SUCH_TABLE } from '../schema/catalog.ts';
import { snapshotPlace, type Server } from '../server.ts';
import { BEGIN, beginQuietly } from './quiet-moment.ts';
import { readingOf } from './reading.ts';
import { Result } from './result.ts';

const PIECE_BYTES = 1 << 20;
const WARNING_MILLISECONDS = 60_000;
const warnedAt = new WeakMap<Table, number>();

/** One consistent read of a keyless table, and exactly the transactions that it shows. */
export async function openSnapshot(server: Server, table: Table, log: Logger): Promise<Snapshot> {
  const connection = await server.connect({ multipleStatements: true });
  try {
    await connection.query('SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ');
    const begin = (await server.facts()).dialect === 'mariadb' ? beginOnMariadb : beginOnMysql;
    const includes = await begin(connection, server, table);
    if (!includes) warnOfWrites(table, log);
    // This keeps DDL off the table until the snapshot ends.
    await connection.query(`SELECT 1 FROM ${qualified(table)} LIMIT 0`).catch((error: unknown) => {
      if (!NO_SUCH_TABLE.includes(errorNumber(error) ?? 0)) throw error;
    });
    // Without a reading, the caller tries again.
    const reading = includes && (await readingOf(connection, table));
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
      includes: includes ?? (() => false),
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

async function beginOnMysql(
  connection: Connection,
  server: Server,
  table: Table,
): Promise<Snapshot['includes'] | undefined> {
  const shown = await beginQuietly(connection, server, table);
  return shown && (({ transaction }) => shown.has(parseGtid(transaction.id)));
}

function warnOfWrites(table: Table, log: Logger): void {
  if (performance.now() < (warnedAt.get(table) ?? -Infinity) + WARNING_MILLISECONDS) return;
  warnedAt.set(table, performance.now());
  const name = qualifiedName(table);
  log.warn(
    { table: name },
    `${name} has no key, so its copy waits for a moment when no write to it is committing. Give it a primary key, ` +
      `or make its writers wait for a second: FLUSH TABLES ${qualified(table)} WITH READ LOCK; DO SLEEP(1); UNLOCK TABLES;`,
  );
}
