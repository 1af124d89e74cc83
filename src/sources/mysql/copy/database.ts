import { keyOf, keyParts, type Key } from '../../../change/key.ts';
import type { Logger } from '../../../change/logger.ts';
import type { Chunk, Database, Lookup } from '../../../change/source.ts';
import type { Table } from '../../../change/table.ts';
import { identifier, qualified, select, type Connection } from '../../../clients/mysql.ts';
import type { GtidSet } from '../gtids.ts';
import { headOf } from '../position.ts';
import type { Server } from '../server.ts';
import { literalOf } from './columns.ts';
import { KeyRange } from './key-range.ts';
import { Readings, type Reading } from './reading.ts';
import { Result } from './result.ts';
import { openSnapshot } from './snapshot.ts';

/** Where a copy stands. It is saved as JSON. */
interface Cursor {
  /** The last key that was read. */
  readonly after: readonly string[];
  readonly rowBytes: number;
  readonly rows: number;
  /** The server's estimate. */
  readonly total: number;
}

const FIRST_ROW_BYTES = 1536;
const MAX_KEYS = 2000;
/** A read whose rows turn out this many times as large as it asked for is cut short. */
const OVERSHOOT = 3;

export function createDatabase(server: Server, streamed: () => GtidSet | undefined, log: Logger): Database {
  const readings = new Readings(server);
  let visible: GtidSet | undefined;
  const awaitVisible = async (): Promise<void> => {
    const gtids = streamed() ?? (await server.head());
    if (!visible?.contains(gtids)) await server.awaitVisible(gtids);
    visible = gtids;
  };

  return {
    head: () => headOf(server),
    awaitVisible,
    async readChunk(table, cursor, bytes) {
      const from = cursor === undefined ? undefined : (JSON.parse(cursor) as Cursor);
      const chunk = await readings.read(table, (connection, reading) =>
        readChunk(connection, reading, table, from, bytes),
      );
      return chunk ?? { rows: [], outdated: true, next: cursor, progress: 0 };
    },
    async lookUp(table, keys, bytes) {
      for (let count = Math.min(keys.length, MAX_KEYS); ;) {
        const asked = keys.slice(0, count);
        const lookup = await readings.read(table, (connection, reading) =>
          lookUp(connection, reading, table, asked, bytes),
        );
        if (!lookup) return { rows: [], outdated: true, count };
        if (lookup.count === count) return lookup;
        count = lookup.count;
      }
    },
    async snapshot(table) {
      await awaitVisible();
      return openSnapshot(server, table, log);
    },
  };
}

async function readChunk(
  connection: Connection,
  { entry, columns, outdated }: Reading,
  table: Table,
  from: Cursor | undefined,
  bytes: number,
): Promise<Chunk> {
  const total = from?.total ?? (await estimateRows(connection, table));
  const range = new KeyRange(entry);
  const limit = Math.ceil(bytes / (from?.rowBytes ?? FIRST_ROW_BYTES));
  const rest = `FROM ${qualified(table)} WHERE ${from ? range.after(from.after) : 'TRUE'} ORDER BY ${range.orderBy} LIMIT ${limit}`;
  const result = new Result(connection, [...columns, ...range.extras.values()], columns.length, rest);
  const rows = await result.readAndEnd(OVERSHOOT * bytes);
  if (result.isDone && rows.length < limit) return { rows, outdated, next: undefined, progress: 1 };

  const last = result.lastInFull();
  const extras = [...range.extras.keys()];
  const after = entry.key.map((name, part) =>
    last.text(extras.includes(name) ? columns.length + extras.indexOf(name) : table.key[part]!)!,
  );
  const next: Cursor = {
    after,
    rowBytes: Math.ceil(result.size / rows.length),
    rows: (from?.rows ?? 0) + rows.length,
    total,
  };
  return { rows, outdated, next: JSON.stringify(next), progress: Math.min(0.99, next.rows / total) };
}

async function estimateRows(connection: Connection, table: Table): Promise<number> {
  // Unlike the catalog's figure, the optimizer's is never a day old.
  const [plan] = await select<{ rows: string | null }>(
    connection,
    `EXPLAIN /*!80032 FORMAT=TRADITIONAL */ SELECT 1 FROM ${qualified(table)}`,
  );
  return Number(plan?.rows) || 1;
}

/** If the rows do not fit, `count` says how many keys to try instead. */
async function lookUp(
  connection: Connection,
  { entry, columns, outdated }: Reading,
  table: Table,
  keys: readonly Key[],
  bytes: number,
): Promise<Lookup> {
  const parts = entry.key.map((name) => entry.columns.find((column) => column.name === name)!);
  const tuples = keys.flatMap((key) => {
    const values = keyParts(table, key).map((text, at) =>
      literalOf(parts[at]!, entry.collations.get(parts[at]!.name), text),
    );
    return values.includes(undefined) ? [] : [values];
  });
  if (tuples.length === 0) return { rows: [], outdated, count: keys.length };

  const names = entry.key.map(identifier);
  const condition =
    names.length === 1
      ? `${names[0]} IN (${tuples.join()})`
      : tuples.map((values) => values.map((value, at) => `${names[at]} = ${value}`).join(' AND ')).join(' OR ');
  const result = new Result(connection, columns, columns.length, `FROM ${qualified(table)} WHERE ${condition}`);
  const found = await result.readAndEnd(keys.length === 1 ? Infinity : OVERSHOOT * bytes);
  // A collation may take another spelling for the same key.
  const asked = new Set(keys);
  const rows = found.filter((row) => asked.has(keyOf(table, row)));
  return { rows, outdated, count: result.isDone ? keys.length : Math.ceil(found.length / OVERSHOOT) };
}
