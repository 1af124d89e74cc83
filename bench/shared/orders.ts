// The benchmarks' table on PostgreSQL, and a checksum that shows whether its rows arrived whole.
import { hash } from 'node:crypto';
import type { BenchDatabase } from './postgres.ts';

export interface Shape {
  key?: 'serial' | 'uuid';
  /** 48 columns instead of 8, and about 1.3 kB to a row. */
  wide?: boolean;
  /** Compare JSON without its spaces, which Debezium prints in a copy of MySQL but not in its stream. */
  compactJson?: boolean;
}

/** `value` is an SQL expression of the row's number, `n`. */
type Column = [name: string, type: string, value: string];

const MONEY = 'numeric(12,2)';

function columns({ key, wide }: Shape): Column[] {
  const extra = (i: number): Column[] => [
    [`count_${i}`, 'int', `n * ${7919 + i} % 1000003`],
    [`price_${i}`, MONEY, `n * ${31 + i} % 100000 / 100.0`],
    [`label_${i}`, 'text', `'Shipped with care, signed for at the door, reference number ' || md5((n + ${i})::text)`],
    [`time_${i}`, 'timestamptz', `timestamptz '2026-01-01Z' + n * interval '${1001 + i} microseconds'`],
  ];
  return [
    key === 'uuid' ? ['id', 'uuid primary key', 'gen_random_uuid()'] : ['id', 'bigint primary key', 'n'],
    ['user_id', 'int', 'n * 7919 % 100000'],
    ['amount', MONEY, 'n * 31 % 100000 / 100.0'],
    ['status', 'text', `(array['new', 'paid', 'shipped', 'returned'])[n % 4 + 1]`],
    ['note', 'text', `'Leave it at the door, code ' || md5(n::text)`],
    ['meta', 'jsonb', `jsonb_build_object('channel', 'web', 'items', n % 9 + 1, 'coupon', 'SAVE' || n % 50)`],
    ['paid', 'boolean', 'n % 3 > 0'],
    ['created_at', 'timestamptz', 'clock_timestamp()'],
    ...(wide ? Array.from({ length: 10 }, (_, i) => extra(i)).flat() : []),
  ];
}

export const ordersSchema = (shape: Shape = {}) =>
  `create table orders (${columns(shape)
    .map(([name, type]) => `${name} ${type}`)
    .join(', ')});
   create sequence order_number`;

/** The statement that adds `count` more orders. `created_at` is the time of the insert. */
export const insertOrders = (count: number, shape: Shape = {}) =>
  `insert into orders select ${columns(shape)
    .map(([, , value]) => value)
    .join(', ')}
   from (select nextval('order_number') as n from generate_series(1, ${count})) numbers`;

/** Adds `rows` orders, `perTransaction` to a commit. */
export async function loadOrders(db: BenchDatabase, rows: number, perTransaction: number, shape: Shape = {}) {
  await db.sql(
    `do $$ begin for i in 1..${Math.ceil(rows / perTransaction)} loop ${insertOrders(perTransaction, shape)}; commit; end loop; end $$`,
  );
  await db.sql('vacuum analyze orders');
}

/** A sum over the text of every value of every row, which a lost, repeated or altered row changes. */
export class OrdersChecksum {
  rows = 0;
  sum = 0;
  readonly #shape: Shape;
  readonly #columns: Column[];

  constructor(shape: Shape = {}) {
    this.#shape = shape;
    this.#columns = columns(shape);
  }

  /** One to add rows of the same shape to. */
  emptied() {
    return new OrdersChecksum(this.#shape);
  }

  /** The checksum of the table itself. */
  static async of(db: BenchDatabase, shape: Shape = {}) {
    const texts = columns(shape).map(([name, type]) =>
      type === 'timestamptz' ? `to_char(${name} at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US')` : `${name}::text`,
    );
    const digest = `('x' || left(md5(concat_ws('|', ${texts.join(', ')})), 7))::bit(28)::int`;
    const [{ rows, sum }] = await db.sql(`select count(*)::int as rows, sum(${digest})::float8 as sum from orders`);
    return Object.assign(new OrdersChecksum(shape), { rows, sum });
  }

  /** Adds a row as JSON carries it. */
  add(row: Record<string, string | number | boolean>) {
    const texts = this.#columns.map(([name, type]) => {
      const text = String(row[name]);
      if (type === 'jsonb' && this.#shape.compactJson) return text.replaceAll(' ', '');
      return type === 'timestamptz' ? microsecondText(text) : type === MONEY ? moneyText(text) : text;
    });
    this.rows++;
    this.sum += parseInt(hash('md5', texts.join('|')).slice(0, 7), 16);
  }

  assertEqual(table: OrdersChecksum) {
    if (this.rows !== table.rows) throw new Error(`${this.rows} rows arrived, but the table has ${table.rows}.`);
    if (this.sum !== table.sum) throw new Error("The rows that arrived differ from the table's.");
  }
}

const microsecondText = (utc: string) => `${utc.slice(0, 19)}.${utc.slice(20, -1).padEnd(6, '0')}`;

/** Debezium's default for a decimal is its unscaled value in base64. */
function moneyText(text: string) {
  if (text.includes('.')) return text;
  const cents = Buffer.from(text, 'base64');
  return (cents.readIntBE(0, cents.length) / 100).toFixed(2);
}
