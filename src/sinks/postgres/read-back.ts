import type pg from 'pg';
import { copyTransaction, stateChange, type Change } from '../../change/change.ts';
import type { Row } from '../../change/row.ts';
import { keyNames, type Table } from '../../change/table.ts';
import { copyRows } from '../../clients/postgres-copy-rows.ts';
import { destroy, identifier, literal } from '../../clients/postgres.ts';
import { openSession } from './bookkeeping.ts';
import { valueMapping } from './mysql-values.ts';

const PAGE_BYTES = 1 << 20;
const MAX_PAGE_ROWS = 20_000;

/** Holds no lock on the table while its consumer has a page, as that may be waiting for a truncate to be written. */
export async function* readBack(url: string, name: string, table: Table, signal: AbortSignal): AsyncIterable<Change[]> {
  const client = await openSession(url);
  const disconnect = (): void => destroy(client);
  signal.addEventListener('abort', disconnect);
  try {
    signal.throwIfAborted();
    const restore = valueMapping(table)?.restore;
    const transaction = copyTransaction();
    const select = `SELECT ${table.columns.map((column) => identifier(column.name)).join(', ')} FROM ${name}`;
    for await (const rows of (table.key.length > 0 ? pagesByKey : snapshot)(client, select, table)) {
      yield rows.map((row) => stateChange('read', table, restore ? restore(row) : row, transaction, 0));
    }
  } finally {
    signal.removeEventListener('abort', disconnect);
    disconnect();
  }
}

async function* snapshot(client: pg.Client, select: string, table: Table): AsyncIterable<Row[]> {
  await client.query(`CREATE TEMPORARY TABLE snapshot AS ${select}`);
  yield* copyRows(client, 'TABLE pg_temp.snapshot', table.columns.length);
}

async function* pagesByKey(client: pg.Client, select: string, table: Table): AsyncIterable<Row[]> {
  const key = keyNames(table).map(identifier).join(', ');
  const read = async (
    after: Row | undefined,
    limit: number,
  ): Promise<{ rows: Row[]; bytes: number; last: boolean }> => {
    const from = after ? `WHERE (${key}) > (${table.key.map((at) => literal(after.text(at)!)).join(', ')})` : '';
    const rows: Row[] = [];
    let bytes = 0;
    let count = 0;
    for await (const part of copyRows(
      client,
      `${select} ${from} ORDER BY ${key} LIMIT ${limit}`,
      table.columns.length,
    )) {
      count += part.length;
      // Where rows turn out far larger than those before, the next page reads the rest again.
      if (bytes > 4 * PAGE_BYTES) continue;
      bytes += part[0]!.bytes.length;
      for (const row of part) rows.push(row);
    }
    return { rows, bytes, last: count < limit && count === rows.length };
  };

  for (let page = await read(undefined, 100); page.rows.length > 0;) {
    const { rows, bytes, last } = page;
    const next = last
      ? undefined
      : read(rows.at(-1), Math.min(MAX_PAGE_ROWS, Math.ceil((rows.length * PAGE_BYTES) / bytes)));
    // The consumer may stop before the page that is read ahead is awaited.
    next?.catch(() => {});
    yield rows;
    if (!next) return;
    page = await next;
  }
}
