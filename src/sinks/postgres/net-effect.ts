import type { Change } from '../../change/change.ts';
import { changesKey, keyOf, type Key } from '../../change/key.ts';
import type { Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';

/** What a run of changes comes to, with each key at most once in each list. The lists apply in this order. */
export interface NetEffect {
  /** Rows with the keys to delete. */
  readonly deletes: Row[];
  /** Stored rows that take another key. No key is both left and taken. */
  readonly moves: { readonly from: Row; readonly to: Row }[];
  /** Rows with unsent cells, which update the stored row. */
  readonly patches: Row[];
  readonly upserts: Row[];
  /** Rows whose key is not expected to be taken. */
  readonly inserts: Row[];
}

interface Outcome {
  row: Row;
  /** The stored row that it continues, or nothing for a row that starts in this run. */
  stored: Row | undefined;
  storedKey: Key | undefined;
}

/**
 * Merges the changes to a keyed table, none of them a truncate. There is one effect, unless a row moves to a key that
 * another has left. With `moveWhole`, even a row that is sent whole is moved, as the stored one has more columns.
 */
export function netEffects(table: Table, changes: readonly Change[], moveWhole: boolean): NetEffect[] {
  if (changes.every(({ op }) => op === 'insert' || op === 'read')) {
    return [{ deletes: [], moves: [], patches: [], upserts: [], inserts: changes.map(({ after }) => after!) }];
  }
  const effects: NetEffect[] = [];
  let run = new Run(table);
  for (const change of changes) {
    if (run.add(change, moveWhole)) continue;
    effects.push(run.effect());
    run = new Run(table);
    run.add(change, moveWhole);
  }
  return [...effects, run.effect()];
}

class Run {
  readonly #table: Table;
  readonly #live = new Map<Key, Outcome>();
  readonly #deleted = new Map<Key, Row>();
  /** Keys whose stored row went to another key. */
  readonly #left = new Set<Key>();

  constructor(table: Table) {
    this.#table = table;
  }

  /** False if the change has to wait for the next run. */
  add(change: Change, moveWhole: boolean): boolean {
    const { op, before, after } = change;
    if (!after) {
      this.#remove(keyOf(this.#table, before!), before!);
      return true;
    }
    const key = keyOf(this.#table, after);
    if (op !== 'update') {
      const outcome = this.#live.get(key);
      if (outcome) outcome.row = after;
      else this.#live.set(key, { row: after, stored: undefined, storedKey: undefined });
      return true;
    }
    const moved = changesKey(change);
    const oldKey = moved ? keyOf(this.#table, before!) : key;
    const whole = after.isWhole();
    if (moved && whole && !moveWhole) {
      this.#remove(oldKey, before!);
      return this.add({ ...change, op: 'insert' }, moveWhole);
    }
    // The stored row must still be there, and its new key free, when this run's moves are applied.
    const known = this.#live.get(oldKey);
    if (!known && (this.#deleted.has(oldKey) || this.#left.has(oldKey))) return false;
    if (moved && (this.#left.has(key) || this.#live.has(key))) return false;

    const outcome = known ?? { row: after, stored: moved ? before : after, storedKey: oldKey };
    outcome.row = whole || !known ? after : after.over(known.row);
    if (moved) {
      this.#live.delete(oldKey);
      if (outcome.storedKey === oldKey) this.#left.add(oldKey);
      else this.#remove(oldKey, before!);
    }
    if (moved || !known) this.#live.set(key, outcome);
    return true;
  }

  effect(): NetEffect {
    const effect: NetEffect = {
      deletes: [...this.#deleted.values()],
      moves: [],
      patches: [],
      upserts: [],
      inserts: [],
    };
    for (const [key, { row, stored, storedKey }] of this.#live) {
      if (!stored) effect.inserts.push(row);
      else if (row.isWhole()) effect.upserts.push(row);
      else effect.patches.push(row);
      if (stored && storedKey !== key) effect.moves.push({ from: stored, to: row });
    }
    return effect;
  }

  #remove(key: Key, row: Row): void {
    const outcome = this.#live.get(key);
    this.#live.delete(key);
    if (outcome?.stored) this.#deleted.set(outcome.storedKey!, outcome.stored);
    // The stored row of a key that was left lives on elsewhere.
    if (!this.#left.has(key)) this.#deleted.set(key, row);
  }
}
