import type { Change } from '../change/change.ts';
import { changesKey, keyOf, type Key } from '../change/key.ts';
import type { Row } from '../change/row.ts';
import type { Table } from '../change/table.ts';

export interface Overlaid {
  readonly rows: readonly Row[];
  /** Keys that were asked for and have no row. */
  readonly absent: readonly Key[];
  /** Keys that have a row of which some cells are unknown, so they must be read again. */
  readonly unknown: ReadonlySet<Key>;
}

/**
 * Brings rows that were read at some moment up to the stream's position, given all changes from before that moment until
 * now. Those that the rows already show do no harm, as each sets the cells that it sent and later ones follow it.
 */
export function overlay(
  table: Table,
  rows: readonly Row[],
  asked: readonly Key[],
  changes: readonly Change[],
): Overlaid {
  if (changes.length === 0 && asked.length === 0) return { rows, absent: [], unknown: new Set() };

  const state = new Map<Key, Row | 'absent' | 'unknown'>(asked.map((key) => [key, 'absent']));
  for (const row of rows) state.set(keyOf(table, row), row);
  const set = (key: Key, value: Row | 'absent' | 'unknown'): unknown => state.has(key) && state.set(key, value);

  for (const change of changes) {
    const { before, after } = change;
    const moves = changesKey(change);
    if (change.op === 'truncate') for (const key of state.keys()) state.set(key, 'absent');
    if (before && (moves || !after)) set(keyOf(table, before), 'absent');
    if (!after) continue;
    const key = keyOf(table, after);
    // Cells never move between keys: the row that was read under the old key may be a later one that took its place.
    const base = moves || change.op === 'insert' ? undefined : state.get(key);
    set(key, after.isWhole() ? after : typeof base === 'object' ? after.over(base) : 'unknown');
  }

  return {
    rows: [...state.values()].filter((value) => typeof value === 'object'),
    absent: asked.filter((key) => state.get(key) === 'absent'),
    unknown: new Set(asked.filter((key) => state.get(key) === 'unknown')),
  };
}
