// Where `tailrace verify` cannot read a sink back, all rows are counted, and some are compared value by value.
import { deepStrictEqual } from 'node:assert';
import { type Kind, POOL, type Shape } from './rows.ts';

/** One row in this many. It shares no factor with the pool's size, so all of the pool gets its turn. */
export const SAMPLE = 7;

export type ArrivedRow = Record<string, unknown>;

/** Throws unless `rows` has just the sample of a table with `count` rows. */
export function checkSample({ name, columns, pool }: Shape, count: number, rows: ArrivedRow[]) {
  const ids = Array.from({ length: Math.floor(count / SAMPLE) }, (_, at) => (at + 1) * SAMPLE);
  const comparable = (id: number, values: unknown[]) => [id, ...columns.map(([, kind], at) => read(kind, values[at]))];
  const sorted = rows.toSorted((one, other) => Number(one.id) - Number(other.id));
  if (sorted.length !== ids.length) throw new Error(`The sample of ${name} has ${rows.length} of ${ids.length} rows.`);
  sorted.forEach((row, at) => {
    const values = columns.map(([column]) => row[column]);
    deepStrictEqual(comparable(Number(row.id), values), comparable(ids[at]!, pool[(ids[at]! - 1) % POOL]!));
  });
}

function read(kind: Kind, value: unknown) {
  if (kind === 'json') return JSON.parse(String(value));
  if (kind !== 'money' || String(value).includes('.')) return value;
  // Debezium's default for a decimal is its unscaled value in base64.
  const cents = Buffer.from(String(value), 'base64');
  return (cents.readIntBE(0, cents.length) / 100).toFixed(2);
}
