import type { Change } from '../../src/change/change.ts';
import { type Logger, silentLogger } from '../../src/change/logger.ts';
import type { Row } from '../../src/change/row.ts';
import { type Patterns, select } from '../../src/change/selection.ts';
import type { Batch, Resume, TableNews } from '../../src/change/source.ts';
import type { Table } from '../../src/change/table.ts';
import { databaseOf } from '../../src/clients/mysql-url.ts';
import { createSource } from '../../src/sources/mysql/index.ts';
import type { Options } from '../../src/sources/mysql/options.ts';
import { cleanUp } from '../support/index.ts';

export const cells = (row: Row | undefined) => row && Array.from({ length: row.width }, (_, at) => row.text(at));

/** `update t 1,a > 1,b` */
export function summary({ op, table, before, after }: Change) {
  const rows = [before, after].flatMap((row) => cells(row)?.map(String).join() ?? []);
  return `${op} ${table.name} ${rows.join(' > ')}`.trim();
}

export const contextOf = (url: string, patterns: Patterns = {}) => ({
  name: 'shop',
  sinkName: 'out',
  selection: select(databaseOf(url), patterns),
  log: silentLogger,
});

/** Reads a source through its contract, and keeps what a checkpoint would. It starts streaming before it returns. */
export async function follow(
  url: string,
  settings: Patterns & Partial<Options> & { from?: Resume; log?: Logger } = {},
) {
  const source = createSource({ url, ...settings }, { ...contextOf(url, settings), log: settings.log ?? silentLogger });
  const stopping = new AbortController();
  const stop = async () => (stopping.abort(), await source.close());
  cleanUp(stop);
  const reader = await source.lock(stopping.signal);
  const from = settings.from ?? { positions: {}, tables: [] };
  const batches = reader.stream(from)[Symbol.asyncIterator]();
  const known = new Map<string, TableNews>();
  let { positions } = from;
  let settled = {};

  const next = async (): Promise<Batch> => {
    const { done, value: batch } = await batches.next();
    if (done) throw new Error('The stream has ended.');
    for (const news of batch.news) {
      if (news.gone) known.delete(news.table.name);
      else known.set(news.table.name, news);
    }
    for (const { table } of batch.changes) {
      if (known.get(table.name)?.table !== table) throw new Error(`${table.name} is not that of the latest news.`);
    }
    positions = batch.positions;
    if (batch.marker) settled = positions;
    return batch;
  };
  /** All up to a marker after what is committed now. */
  const drain = async () => {
    const mark = await source.mark();
    const all: Batch[] = [];
    while (!source.reached(settled, mark)) all.push(await next());
    const changes = all.flatMap((batch) => batch.changes);
    const news = all.flatMap((batch) => batch.news);
    const stale = news.flatMap(({ table, stale, gone }) =>
      stale || gone ? `${stale?.remedy ?? 'gone'} ${table.name}` : [],
    );
    return { batches: all, changes, news, lines: changes.map(summary), stale: [...new Set(stale)].sort() };
  };
  const checkpoint = (): Resume => JSON.parse(JSON.stringify({ positions, tables: [...known.values()] }));
  const table = (name: string): Table => known.get(name)!.table;
  const copy = async (name: string, bytes = 1 << 20) => {
    const rows: Row[] = [];
    let cursor: string | undefined;
    do {
      const chunk = await reader.database!.readChunk(table(name), cursor, bytes);
      if (chunk.outdated) throw new Error(`${name} is outdated.`);
      rows.push(...chunk.rows);
      cursor = chunk.next;
    } while (cursor !== undefined);
    return rows;
  };

  const first = await next().catch(async (error: unknown) => (await stop(), Promise.reject(error)));
  return { source, database: reader.database!, first, known, next, drain, checkpoint, table, copy, stop };
}
