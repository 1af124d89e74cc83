import type { Random } from './random.ts';
import { COLUMNS } from './schema.ts';
import type { Row } from './sql.ts';

export const KEYS = { items: 3000, scratch: 400, tallies: 100 };
const HOT_KEYS = 20;
const WORDS = [
  'plain',
  "it's",
  '"quoted"',
  'back\\slash',
  'tab\t',
  'line\n',
  'naïve',
  '日本語',
  '🌊',
  '',
  'NULL',
  '\\N',
];

/** Shared by all writers, so that no two statements set the same `v`. */
let version = 0;

/** Makes up rows and statements. */
export class Statements {
  readonly #random: Random;
  readonly #postgres: boolean;

  constructor(random: Random, postgres: boolean) {
    this.#random = random;
    this.#postgres = postgres;
  }

  row(id: number): Row {
    const random = this.#random;
    const digits = (count: number): string => String(random.int(0, 10 ** count - 1)).padStart(count, '0');
    const orNull = (value: string): string | null => (random.chance(10) ? null : value);
    return {
      id: String(id),
      v: String(++version),
      n: orNull(`${random.pick(['', '-'])}${random.int(1, 8)}${digits(9)}${digits(9)}`),
      price: orNull(`${random.int(0, 99_999)}.${digits(2)}`),
      label: orNull(random.pick(WORDS) + random.pick(WORDS)),
      at: orNull(`${random.int(1971, 2099)}-0${random.int(1, 9)}-1${digits(1)} 0${digits(1)}:30:59.${digits(6)}`),
      body: orNull(`${digits(9)} `.repeat(random.chance(10) ? 250 : 1)),
    };
  }

  literal(value: string | null | undefined): string {
    if (value == null) return 'null';
    return `'${(this.#postgres ? value : value.replaceAll('\\', '\\\\')).replaceAll("'", "''")}'`;
  }

  upsert(table: string, rows: Row[]): string {
    const values = rows.map((row) => `(${COLUMNS.map((column) => this.literal(row[column])).join()})`);
    const insert = `insert into ${table} (${COLUMNS.join()}) values ${values.join()}`;
    if (table === 'tallies') return insert;
    return this.#postgres
      ? `${insert} on conflict (id) do update set ${COLUMNS.map((column) => `${column} = excluded.${column}`).join()}`
      : `${insert} on duplicate key update ${COLUMNS.map((column) => `${column} = values(${column})`).join()}`;
  }

  /** Writes `count` neighbouring keys. */
  fill(table: string, count: number, first: number = 1): string {
    return this.upsert(
      table,
      Array.from({ length: count }, (_, index) => this.row(first + index)),
    );
  }

  /** A write to one row or a few. */
  small(table: keyof typeof KEYS): string {
    const random = this.#random;
    const key = (): number => random.int(1, random.chance(30) ? HOT_KEYS : KEYS[table]);
    const id = key();
    return random.pick([
      () => this.fill(table, 1, id),
      () => this.fill(table, random.int(1, 4), id),
      () => this.#update(table, ['label', 'price'], `id = ${id}`),
      () => this.#update(table, ['n', 'at'], `id between ${id} and ${id + 3}`),
      () => this.#update(table, ['body'], `id = ${id}`),
      () => `update ${table} set id = ${key()}, v = ${++version} where id = ${id}`,
      () => `delete from ${table} where id = ${id}`,
    ])();
  }

  /** A write to hundreds of rows. */
  large(): string {
    const count = this.#random.int(200, 1000);
    const first = this.#random.int(HOT_KEYS + 1, KEYS.items - count);
    if (this.#random.chance(30)) return this.fill('items', count, first);
    return this.#update('items', ['price'], `id between ${first} and ${first + count}`);
  }

  /** DDL on `items`, given the columns that earlier DDL has added. */
  alter(added: string[]): string {
    const random = this.#random;
    const name = `x${++version}`;
    if (added.length === 0 || (added.length < 3 && random.chance(50))) {
      return `alter table items add column ${name} int ${random.chance(70) ? `default ${version}` : ''}`;
    }
    const column = random.pick(added);
    const type = random.pick(['bigint', 'varchar(30)']);
    return random.pick([
      `alter table items drop column ${column}`,
      `alter table items rename column ${column} to ${name}`,
      this.#postgres
        ? `alter table items alter ${column} drop default, alter ${column} type ${type} using ${column}::bigint + 1`
        : `alter table items modify ${column} ${type}`,
    ]);
  }

  /** Gives some rows values of their own in an added column. */
  setAdded(column: string): string {
    const first = this.#random.int(1, KEYS.items);
    return `update items set ${column} = ${++version}, v = ${version} where id between ${first} and ${first + 30}`;
  }

  #update(table: string, columns: string[], where: string): string {
    const row = this.row(0);
    const settings = ['v', ...columns].map((column) => `${column} = ${this.literal(row[column])}`);
    return `update ${table} set ${settings.join()} where ${where}`;
  }
}
