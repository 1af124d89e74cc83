import { UNSENT, type Row } from '../../change/row.ts';
import type { Column, Table } from '../../change/table.ts';
import { CLOSE_BRACE, OPEN_BRACE } from '../ascii.ts';
import { Literal, type ByteWriter } from '../byte-writer.ts';
import { NULL_TEXT, plainWriter, type ValueWriter } from './write-value.ts';

export type RowWriter = (out: ByteWriter, row: Row) => void;

/** One member of the object that a row becomes. */
export interface Member {
  readonly name: string;
  readonly column: number;
  readonly write: ValueWriter;
}

/** A table's columns as members, in plain JSON unless `writerOf` says otherwise. */
export function plainMembers(
  table: Table,
  writerOf: (column: Column) => ValueWriter = ({ type }) => plainWriter(type),
): Member[] {
  return table.columns.map((column, index) => ({ name: column.name, column: index, write: writerOf(column) }));
}

/** Writes rows as JSON objects, without their unsent cells. Make one for each table layout, and keep it. */
export function rowWriter(members: readonly Member[]): RowWriter {
  const plan = members.map(({ name, column, write }) => ({
    label: new Literal(`,${JSON.stringify(name)}:`),
    column,
    write,
  }));
  return (out, row) => {
    const first = out.length;
    const { bytes } = row;
    for (let index = 0; index < plan.length; index++) {
      const { label, column, write } = plan[index]!;
      const start = row.start(column);
      if (start === UNSENT) continue;
      out.literal(label);
      if (start >= 0) write(out, bytes, start, row.end(column));
      else out.literal(NULL_TEXT);
    }
    // The brace takes the place of the first comma.
    if (out.length === first) out.byte(OPEN_BRACE);
    else out.bytes[first] = OPEN_BRACE;
    out.byte(CLOSE_BRACE);
  };
}
