import type { Change } from './change.ts';
import { Row, type Cell } from './row.ts';
import type { Table } from './table.ts';

/** A row's key as one string: the cell's text, or a JSON array of the texts if the key has several columns. */
export type Key = string;

export function keyOf(table: Table, row: Row): Key {
  return table.key.length === 1 ? row.text(table.key[0]!)! : JSON.stringify(table.key.map((at) => row.text(at)));
}

/** The texts of a key, in the order of `table.key`. */
export function keyParts(table: Table, key: Key): string[] {
  return table.key.length === 1 ? [key] : (JSON.parse(key) as string[]);
}

/** A row in which nothing but the key is sent. */
export function keyRow(table: Table, key: Key): Row {
  const cells = Array.from<Cell>({ length: table.columns.length });
  keyParts(table, key).forEach((part, index) => (cells[table.key[index]!] = part));
  return Row.of(cells);
}

/** Whether an update moved its row to another key. */
export function changesKey({ table, before, after }: Change): boolean {
  if (!before || !after) return false;
  for (const column of table.key) {
    const start = before.start(column);
    const length = before.end(column) - start;
    const other = after.start(column);
    if (after.end(column) - other !== length) return true;
    for (let at = 0; at < length; at++) if (before.bytes[start + at] !== after.bytes[other + at]) return true;
  }
  return false;
}

/** A key for people: `id=7`. */
export function describeKey(table: Table, key: Key): string {
  if (table.key.length === 0) return 'no key';
  return keyParts(table, key)
    .map((part, index) => `${table.columns[table.key[index]!]!.name}=${part.slice(0, 200)}`)
    .join(', ');
}
