import type { Column } from './table.ts';

type Identity = Pick<Column, 'id' | 'name'>;

/**
 * For each column, the earlier one whose place it takes in a target: the one with its id, or else an unclaimed one with
 * its name. The second kind holds another column's values.
 */
export function pairColumns<Old extends Identity>(
  columns: readonly Column[],
  earlier: readonly Old[],
  by: readonly (keyof Identity)[] = ['id', 'name'],
): Map<Column, Old> {
  const pairs = new Map<Column, Old>();
  const free = new Set(earlier);
  for (const field of by) {
    for (const column of columns) {
      const old = pairs.has(column) ? undefined : [...free].find((each) => each[field] === column[field]);
      if (!old) continue;
      free.delete(old);
      pairs.set(column, old);
    }
  }
  return pairs;
}
