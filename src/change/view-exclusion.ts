import { TailraceError } from './error.ts';
import type { Selection } from './selection.ts';
import { qualifiedName, type TableName } from './table.ts';

/** A table or a view that a view reads, itself or through others. */
export interface Read extends TableName {
  readonly columns: readonly { readonly name: string; readonly inKey: boolean; readonly isRead: boolean }[];
  /** Why any of its other columns may be read too. */
  readonly wholly?: Doubt | undefined;
}

export interface Doubt {
  /** What the view does, as in "calls f". */
  readonly cause: string;
  readonly remedy: string;
}

/** All that a view's values may come from. */
export interface Lineage {
  readonly reads: readonly Read[];
  /** What could read anything. */
  readonly unknown: readonly Doubt[];
}

const OTHERWISE = 'If this sink may have what the view makes of it, exclude it in the other sinks only.';

/** A view can rename a column or compute from it, so leaving out the one of the same name would not keep it in. */
export function refuseExcluded(view: TableName, lineage: Lineage, selection: Selection): void {
  const refusal = (what: string, remedy: string): TailraceError =>
    new TailraceError('config', `The view ${qualifiedName(view)} ${what}.`, { remedy: `${remedy}\n${OTHERWISE}` });
  for (const read of lineage.reads) {
    selection.checkColumns(read);
    const excluded = read.columns.filter(({ name, inKey }) => selection.excludes(read, name, inKey));
    const named = excluded.filter(({ isRead }) => isRead);
    const list = (columns: Read['columns']): string =>
      `what "exclude_columns" names: ${columns.map(({ name }) => `${qualifiedName(read)}.${name}`).join(', ')}`;
    if (named.length > 0) throw refusal(`reads ${list(named)}`, 'Take it out of the view.');
    if (read.wholly && excluded.length > 0) {
      throw refusal(`${read.wholly.cause}, so it may read ${list(excluded)}`, read.wholly.remedy);
    }
  }
  const [doubt] = lineage.unknown;
  if (doubt && selection.excludesBeyondViews) {
    throw refusal(`${doubt.cause}, so it may read a column that "exclude_columns" names`, doubt.remedy);
  }
}
