import type { Row } from '../sql.ts';

export interface Finding {
  /** The last two are no fault in the data: the product gave up, or never caught up. */
  readonly kind: 'lost' | 'reordered' | 'repeated' | 'wrong' | 'stopped' | 'stuck';
  readonly where: string;
  readonly detail: string;
}

/** Keeps the digits of `n`, the one column that a double cannot hold. */
export const parseJson = (text: string) => JSON.parse(text.replaceAll(/"n":(-?\d+)/g, '"n":"$1"'));

/** Every value as text. Stores differ only in how they print a timestamp. */
export function asRow(values: Record<string, string | number | null>): Row {
  const row: Row = {};
  for (const [column, value] of Object.entries(values)) row[column] = value === null ? null : String(value);
  row.at &&= row.at.replace('T', ' ').replace(/\.0*$|(\.\d*?)0+$/, '$1');
  return row;
}

/** A column that a row lacks counts as NULL. */
export function differingColumns(a: Row, b: Row, columns: string[] = Object.keys({ ...a, ...b })): string[] {
  return columns.filter((column) => (a[column] ?? null) !== (b[column] ?? null));
}

export function describe(row: Row | undefined, columns: string[] = []): string {
  if (!row) return 'no row';
  return ['v', ...columns.filter((column) => column !== 'v')]
    .map((column) => `${column}=${JSON.stringify(row[column]?.slice(0, 30) ?? null)}`)
    .join(' ');
}

/** Compares a sink's rows with the source's, by key. */
export function compareRows(where: string, expected: Row[], actual: Row[]): Finding[] {
  const findings: Finding[] = [];
  const missing = new Map(expected.map((row) => [row.id, row]));
  for (const row of actual) {
    const wanted = missing.get(row.id);
    missing.delete(row.id);
    const columns = wanted ? differingColumns(wanted, row) : [];
    if (wanted && columns.length === 0) continue;
    const detail = `id ${row.id} has ${describe(row, columns)}, and the source ${describe(wanted, columns)}`;
    findings.push({ kind: wanted?.v === row.v ? 'wrong' : 'lost', where, detail });
  }
  for (const row of missing.values()) {
    findings.push({ kind: 'lost', where, detail: `id ${row.id} is missing; the source has ${describe(row)}` });
  }
  return findings;
}

/** Gives the rows of a keyless table keys, so that they compare as a multiset. */
export function numbered(rows: Row[]): Row[] {
  const counts = new Map<string, number>();
  return rows.map((row) => {
    const text = JSON.stringify(Object.entries(row).sort(([a], [b]) => a.localeCompare(b)));
    counts.set(text, (counts.get(text) ?? 0) + 1);
    return { ...row, id: `${text} #${counts.get(text)}` };
  });
}
