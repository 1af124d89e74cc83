import { ROW_OVERHEAD, type Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import { literal, qualified, sqlState } from '../../clients/postgres.ts';
import type { Definition } from './definition.ts';
import { cellText, Projection, type WirePool } from './row-queries.ts';

export interface Select {
  readonly table: Table;
  readonly definition: Definition;
  /** The table to lock first. */
  readonly locks: string;
  /** What follows FROM. It must give the alias `t` these columns. */
  from(columns: string): string;
  /** An expression that tells where a row stands in the result. */
  readonly label: string;
  /** An expression to work out under the lock. */
  readonly fact?: string;
  readonly bytes: number;
}

export interface Selected {
  readonly rows: Row[];
  readonly bytes: number;
  readonly fact: string;
  /** The label of the last row, if more came than there was room for. */
  readonly cutAfter: string | undefined;
}

class LayoutChanged extends Error {}
class Overflow extends Error {}

/** Past this much, a new connection is cheaper than reading rows only to drop them. */
const MAX_DROPPED_BYTES = 4 * 1024 * 1024;
/** No such table, column or schema. */
const LAYOUT_STATES = new Set(['42P01', '42703', '3F000']);

export function isLayoutFault(error: unknown): boolean {
  return error instanceof LayoutChanged || LAYOUT_STATES.has(sqlState(error) ?? '');
}

/** Tables that merely inherit from a captured one are tables of their own. */
export function selectFrom(definition: Definition): string {
  return `${definition.partitioned ? '' : 'ONLY '}${qualified(definition)}`;
}

/** Reads about `bytes` of rows. The lock comes first, so the layout that is checked is the one that is read. */
export async function selectRows(pool: WirePool, select: Select): Promise<Selected> {
  const { definition } = select;
  const projection = new Projection(select.table, definition);
  const layout = definition.columns.map((column) => [column.number, column.typeOid, column.typmod, column.name].join());
  const sql = `
    SELECT FROM ${select.locks} LIMIT 0;
    SELECT concat(${select.fact ?? 'NULL'}) WHERE ${literal(qualified(definition))}::regclass = ${definition.oid} AND (
      SELECT string_agg(concat_ws(',', attnum, atttypid, atttypmod, attname), ',' ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = ${definition.oid} AND attnum > 0 AND NOT attisdropped
    ) = ${literal(layout.join())};
    SELECT ${projection.columns} ${select.label} FROM ${select.from(projection.columns)}`;

  const rows: Row[] = [];
  let bytes = 0;
  let dropped = 0;
  let fact: string | undefined;
  let cutAfter: string | undefined;
  const wire = await pool.take();
  try {
    await wire.query(sql, (buffer, at, statement) => {
      if (statement === 1) return void (fact = cellText(buffer, at));
      if (fact === undefined) throw new LayoutChanged();
      const row = projection.read(buffer, at);
      if (cutAfter !== undefined) {
        if ((dropped += projection.end - at) > MAX_DROPPED_BYTES) throw new Overflow();
        return;
      }
      rows.push(row);
      bytes += projection.end - at + ROW_OVERHEAD;
      if (bytes > 2 * select.bytes) cutAfter = cellText(buffer, projection.end);
    });
  } catch (error) {
    if (!(error instanceof Overflow)) throw error;
  } finally {
    pool.give(wire);
  }
  if (fact === undefined) throw new LayoutChanged();
  return { rows, bytes, fact, cutAfter };
}
