// Row shapes. Each is a pool of rows made here, so that what arrives can be compared with what was meant.
import { hash } from 'node:crypto';

type Value = string | number | boolean | Value[];
export type Kind = keyof typeof TYPES;
type Column = [name: string, kind: Kind, value: (n: number) => Value];

export interface Shape {
  name: string;
  tables: string[];
  /** Over all its tables, at full size. */
  rows: number;
  /** Those after `id`. */
  columns: Column[];
  /** The row with this `id` repeats `pool[(id - 1) % POOL]`. */
  pool: Value[][];
  /** The mean size of a row's values, as text. */
  bytes: number;
}

export const POOL = 1000;

/** In PostgreSQL, and in MySQL if it has one. */
export const TYPES = {
  int: ['int', 'int'],
  float: ['float8', 'double'],
  money: ['numeric(12,2)', 'decimal(12,2)'],
  boolean: ['boolean', 'boolean'],
  time: ['timestamptz', 'timestamp(6)'],
  label: ['varchar(80)', 'varchar(80)'],
  text: ['text', 'mediumtext'],
  json: ['jsonb', 'json'],
  ints: ['int[]'],
  floats: ['float8[]'],
  texts: ['text[]'],
} satisfies Record<string, string[]>;

const ENGLISH = `the of and to a in that it was for on with as "quite" order parcel arrived late, early. customer
  would like refund because box damaged; thanks again! Tuesday warehouse C:\\scans invoice number replacement`;
const WORLD = `заказ доставлен вовремя, спасибо 注文は 予定どおり 届きました。 包裹 已经 送达 größer Straße
  café déjà παραγγελία شكرا الطلب 주문이 도착했습니다 धन्यवाद 👍 📦`;

const series = <T>(count: number, each: (i: number) => T) => Array.from({ length: count }, (_, i) => each(i));
const scatter = (n: number) => parseInt(hash('md5', String(n)).slice(0, 7), 16);

/** `count` words, with a line break after every fortieth. */
function prose(vocabulary: string, count: number) {
  const words = vocabulary.split(/\s+/);
  return (n: number) =>
    series(count, (i) => words[scatter(n * 1000 + i) % words.length] + (i % 40 === 39 ? '\n' : ' '))
      .join('')
      .trim();
}

const int = (n: number) => scatter(n) % 1_000_000;
const float = (n: number) => (scatter(n) + 1) / 7001;
const money = (n: number) => (int(n) / 100).toFixed(2);
const time = (n: number) => new Date(1_767_225_600_000 + scatter(n)).toISOString().replace('Z', '123Z');
const [label, phrase] = [prose(ENGLISH, 2), prose(ENGLISH, 4)];

const ORDER: Column[] = [
  ['user_id', 'int', int],
  ['amount', 'money', money],
  ['status', 'label', (n) => ['new', 'paid', 'shipped', 'returned'][n % 4]!],
  ['note', 'text', (n) => `Leave it at the door, code ${hash('md5', String(n))}`],
  ['meta', 'json', (n) => JSON.stringify({ channel: 'web', items: (n % 9) + 1, coupon: `SAVE${n % 50}` })],
  ['paid', 'boolean', (n) => n % 3 > 0],
  ['created_at', 'time', time],
];

const cart = (n: number) =>
  JSON.stringify({
    customer: { id: int(n), name: label(n), verified: n % 2 === 0, referrer: null },
    items: series(12, (i) => ({ sku: `A-${int(n + i)}`, title: phrase(n + i), count: i + 1, price: +money(n + i) })),
  });

const SCALARS = Object.entries({ int, float, money, time, label, boolean: (n: number) => int(n) % 2 === 0 });
const scalar = (i: number): Column => {
  const [kind, value] = SCALARS[i % SCALARS.length]!;
  return [`${kind}_${i}`, kind as Kind, (n) => value(n * 100 + i)];
};

function shape(name: string, rows: number, columns: Column[], tables = 1): () => Shape {
  return () => {
    const pool = series(POOL, (n) => columns.map(([, , value]) => value(n)));
    const bytes = Buffer.byteLength(pool.flat().join('')) / POOL + String(rows).length;
    return { name, tables: series(tables, (i) => `${name}_${i}`), rows, columns, pool, bytes };
  };
}

/** Goes first and is not measured, so that the process has compiled what every row needs. */
export const WARM_UP = shape('warm', 30_000, ORDER);

export const SHAPES: Record<string, () => Shape> = {
  orders: shape('orders', 80_000, ORDER),
  text: shape('text', 8000, [
    ['title', 'label', phrase],
    ['body', 'text', prose(ENGLISH, 600)],
  ]),
  unicode: shape('unicode', 16_000, [
    ['title', 'label', prose(WORLD, 4)],
    ['body', 'text', prose(WORLD, 100)],
  ]),
  json: shape('json', 16_000, [['cart', 'json', cart]]),
  arrays: shape('arrays', 16_000, [
    ['ids', 'ints', (n) => series(30, (i) => int(n + i))],
    ['scores', 'floats', (n) => series(16, (i) => float(n + i))],
    ['tags', 'texts', (n) => series(10, (i) => prose(ENGLISH, 1 + (i % 2))(n + i))],
  ]),
  columns: shape('columns', 12_000, series(99, scalar)),
  tables: shape('tables', 40_000, ORDER, 25),
};
