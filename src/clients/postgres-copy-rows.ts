import type pg from 'pg';
import { to } from 'pg-copy-streams';
import type { Row } from '../change/row.ts';
import { tabSeparatedRows } from './tab-separated.ts';

/** The rows of a query with `width` columns, as they arrive. */
export async function* copyRows(client: pg.Client, query: string, width: number): AsyncIterable<Row[]> {
  yield* tabSeparatedRows(client.query(to(`COPY (${query}) TO STDOUT`)), width);
}
