import { pairColumns } from './column-pairs.ts';
import { stillFits } from './layout-change.ts';
import { NULL, Row } from './row.ts';
import type { Table } from './table.ts';

export type Reshape = (row: Row) => Row;

/**
 * Views rows of one layout as rows of another, in which a column that they lack is NULL. Returns nothing if some column's
 * values may not fit.
 */
export function reshaper(from: Table, to: Table, by?: Parameters<typeof pairColumns>[2]): Reshape | undefined {
  const pairs = pairColumns(to.columns, from.columns, by);
  if ([...pairs].some(([now, old]) => !stillFits(old.type, now.type))) return undefined;
  const sources = to.columns.map((column) => from.columns.indexOf(pairs.get(column)!));
  if (sources.length === from.columns.length && sources.every((source, at) => source === at)) return (row) => row;
  return (row) => {
    const view = new Row(row.bytes, sources.length);
    sources.forEach((source, at) =>
      source < 0 ? view.set(at, NULL) : view.set(at, row.start(source), row.end(source)),
    );
    return view;
  };
}
