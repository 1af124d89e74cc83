import { TailraceError } from './error.ts';
import type { Selection } from './selection.ts';
import { qualifiedName, type Table } from './table.ts';

type TableName = Pick<Table, 'schema' | 'name'>;

/** A table's column that a view reads, itself or through another view. */
export interface ColumnRead extends TableName {
  readonly column: string;
  readonly inKey: boolean;
}

/** A view can rename a column or compute from it, so leaving out the one of the same name would not keep it in. */
export function refuseExcluded(view: TableName, reads: readonly ColumnRead[], selection: Selection): void {
  const excluded = reads.filter((read) => selection.excludes(read, read.column, read.inKey));
  if (excluded.length === 0) return;
  const names = excluded.map((read) => `${qualifiedName(read)}.${read.column}`).join(', ');
  throw new TailraceError('config', `The view ${qualifiedName(view)} reads what "exclude_columns" names: ${names}.`, {
    remedy:
      'Take it out of the view. If this sink may have what the view makes of it, exclude it in the other sinks only.',
  });
}
