import { TailraceError } from './error.ts';
import { qualifiedName, type Table } from './table.ts';

/** Finds a column that the config names. Letter case counts only where it must. */
export function columnOf(table: Table, name: string): number {
  const names = table.columns.map((column) => column.name);
  const at = names.includes(name)
    ? names.indexOf(name)
    : names.findIndex((own) => own.toLowerCase() === name.toLowerCase());
  if (at >= 0) return at;
  throw new TailraceError('config', `${qualifiedName(table)} has no column ${name}, or excludes it.`, {
    remedy: `Use one of: ${names.join(', ')}.`,
  });
}
