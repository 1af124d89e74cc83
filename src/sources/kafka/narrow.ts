import { TailraceError } from '../../change/error.ts';
import type { Reshape } from '../../change/reshape.ts';
import type { Selection } from '../../change/selection.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import type { Envelope } from '../../formats/messages/decoder.ts';

/** The table without the columns that this flow excludes. */
export function narrow(table: Table, selection: Selection): Table {
  const key = table.key.map((at) => table.columns[at]!);
  const columns = table.columns.filter((column) => !selection.excludes(table, column.name, key.includes(column)));
  const lost = key.find((column) => !columns.includes(column));
  if (!lost) return { ...table, columns, key: key.map((column) => columns.indexOf(column)) };
  throw new TailraceError(
    'config',
    `Column ${lost.name} is in the key of ${qualifiedName(table)}, so it cannot be excluded.`,
    {
      remedy: 'Remove it from "exclude_columns".',
    },
  );
}

export function reshaped({ op, before, after, time }: Envelope, reshape: Reshape): Envelope {
  return { op, before: before && reshape(before), after: after && reshape(after), time };
}
