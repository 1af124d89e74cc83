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
  /** The JSON for a cell that was not sent. By default the member is left out. */
  readonly unsent?: string | undefined;
}

/** A table's columns as members, in plain JSON unless `writerOf` says otherwise. */
export function plainMembers(
  table: Table,
  writerOf: (column: Column) => ValueWriter = ({ type }) => plainWriter(type),
): Member[] {
  return table.columns.map((column, index) => ({ name: column.name, column: index, write: writerOf(column) }));
}

/** Writes rows as JSON objects. Make one for each table layout, and keep it. */
export function rowWriter(members: readonly Member[]): RowWriter {
  const plan = members.map(({ name, column, write, unsent }) => ({
    label: new Literal(`,${JSON.stringify(name)}:`),
    column,
    write,
    unsent: unsent === undefined ? undefined : new Literal(unsent),
  }));
  return (out, row) => {
    const first = out.length;
    const { bytes } = row;
    for (let index = 0; index < plan.length; index++) {
      const { label, column, write, unsent } = plan[index]!;
      const start = row.start(column);
      if (start === UNSENT && !unsent) continue;
      out.literal(label);
      if (start >= 0) write(out, bytes, start, row.end(column));
      else out.literal(start === UNSENT ? unsent! : NULL_TEXT);
    }
    // The brace takes the place of the first comma.
    if (out.length === first) out.byte(OPEN_BRACE);
    else out.bytes[first] = OPEN_BRACE;
    out.byte(CLOSE_BRACE);
  };
}
