import type { ColumnType, Table } from './table.ts';

/** Whether each value of the old type is, as it stands, the same value of the new one. */
export function stillFits(old: ColumnType, now: ColumnType): boolean {
  if (old.kind === 'integer' && now.kind === 'integer') {
    return old.unsigned === now.unsigned ? old.bits <= now.bits : !now.unsigned && old.bits < now.bits;
  }
  if (old.kind === 'decimal' && now.kind === 'decimal') {
    if (now.precision === undefined) return true;
    return old.scale === now.scale && (old.precision ?? Infinity) <= now.precision;
  }
  if (old.kind === 'float' && now.kind === 'float') return old.bits === now.bits;
  if (old.kind === 'enum' && now.kind === 'enum') return old.labels.every((label) => now.labels.includes(label));
  if (old.kind === 'array' && now.kind === 'array') return stillFits(old.element, now.element);
  return old.kind === now.kind;
}

/** Whether the key is still made of the same columns, by name, with the same values. */
export function keepsKey(previous: Table, table: Table): boolean {
  if (previous.key.length !== table.key.length) return false;
  return table.key.every((at, part) => {
    const [old, now] = [previous.columns[previous.key[part]!]!, table.columns[at]!];
    return old.name === now.name && stillFits(old.type, now.type);
  });
}

/** Why rows that were written by column name, in the old layout, no longer read as the table's rows. */
export function whyOutdated(previous: Table, table: Table): string | undefined {
  if (!keepsKey(previous, table)) return 'its key changed';
  for (const old of previous.columns) {
    const now = table.columns.find(({ name }) => name === old.name);
    if (!now) return `column ${old.name} was renamed or dropped`;
    if (!stillFits(old.type, now.type)) return `column ${old.name} has another type`;
    if (now.id !== old.id) return `column ${old.name} was replaced`;
  }
  return undefined;
}
