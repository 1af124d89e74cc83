import { eventId, type Change } from '../../change/change.ts';
import { qualifiedName } from '../../change/table.ts';
import { plainRow, type PlainValue } from '../../formats/plain-row.ts';

/** The type of each table's rows, by qualified name: `{ 'public.orders': Order }`. */
export type AnyTables = Record<string, Record<string, PlainValue>>;

type ChangeOf<Name, Row> = {
  readonly table: Name;
  /** Is the same when a change is delivered again. */
  readonly id: string;
  /** Of the commit, or of the copy, in microseconds since 1970. */
  readonly time: number;
} & (
  | {
      /** `read` is a row that was copied from the table. */
      readonly op: 'insert' | 'update' | 'read';
      /** The old key if it changed, or the whole old row if the log has it. */
      readonly before: Partial<Row> | undefined;
      /** Lacks a large, unchanged column only if the row was gone by the time that it was re-read. */
      readonly after: Row;
      /** Columns that were read from the table later, so may be newer than the rest. */
      readonly reread: readonly string[];
    }
  | { readonly op: 'delete'; readonly before: Partial<Row>; readonly after: undefined }
  | { readonly op: 'truncate'; readonly before: undefined; readonly after: undefined }
);

export type RowChange<Tables = AnyTables> = { [Name in keyof Tables]: ChangeOf<Name, Tables[Name]> }[keyof Tables];

export function rowChange(change: Change): RowChange {
  const { op, table, before, after } = change;
  return {
    op,
    table: qualifiedName(table),
    id: eventId(change),
    time: change.transaction.time,
    before: before && plainRow(table, before),
    after: after && plainRow(table, after),
    reread: change.reread?.map((column) => table.columns[column]!.name) ?? [],
  } as RowChange;
}
