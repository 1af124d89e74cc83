import { select } from './selection.ts';
import type { Table } from './table.ts';

/** Whether a name or a pattern in a sink's options means this table, as it would in `tables`. */
export function namesTable(pattern: string, table: Table): boolean {
  return select(table.dialect === 'postgresql' ? 'public' : table.database, { tables: [pattern] }).includes(table);
}
