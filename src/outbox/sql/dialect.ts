import type { Draft } from '../message.ts';
import type { Admission, Verdict } from './admission.ts';
import type { Run, Statement, Value } from './statement.ts';

export type DialectName = 'postgresql' | 'mysql';

export interface CatalogColumn {
  readonly name: string;
  /** As a cast or a column definition would give it. */
  readonly type: string;
  readonly kind: 'integer' | 'bytes' | 'other';
  /** It is the whole primary key. */
  readonly primary: boolean;
  /** The database numbers it, upwards. */
  readonly counts: boolean;
  /** Its sequence, if that gives each session or process a block of numbers, which then tell no order. */
  readonly blocksFrom?: string | undefined;
  /** An INSERT cannot bring its own number, so each is drawn by the transaction that writes its row. */
  readonly generated?: boolean;
}

/** All that differs between the databases. `schema` is always the quoted name of our own. */
export interface Dialect {
  readonly name: DialectName;
  /** The statements of each version of our tables, oldest first. Each may be run twice. */
  migrations(schema: string): string[][];
  /** Statements as one file for the database's own client. */
  script(statements: readonly string[]): string;
  /** Runs `work` where no one else is migrating, as far as the database needs that. */
  migrating(
    run: Run,
    transaction: (work: (run: Run) => Promise<void>) => Promise<void>,
    work: (run: Run) => Promise<void>,
  ): Promise<void>;

  readonly quote: (name: string) => string;
  /** What stands before and after the mark of a bound value. */
  readonly binding: readonly [string, string];
  encode(value: string): string;
  decode(rows: unknown[]): unknown[];

  /** The clock of our own tables, `ms` from now. */
  now(ms?: number): Statement;
  /** The clock that a user's table goes by. */
  localNow(ms?: number): Statement;
  /** With `local`, of a time on the clock of a user's table. */
  epochMs(time: Statement, local?: boolean): Statement;
  text(value: Statement): Statement;
  concat(left: Statement, right: Statement): Statement;
  hex(bytes: Statement): Statement;
  bytes(value: Buffer | null): Statement;
  shard(key: Statement, shards: number): Statement;

  columns(run: Run, schema: string, table: string): Promise<CatalogColumn[]>;
  /** Where a table that is named without a schema is. */
  defaultSchema(run: Run): Promise<string>;
  /** The text cells of the first rows of `from`, which ends in ORDER BY, one row after another. */
  first(run: Run, limit: number, cells: readonly Statement[], from: Statement): Promise<Value[]>;
  /** A value of a column, from the text that was read: hex for bytes. */
  value(column: CatalogColumn, text: string): Statement;
  /** Matches the rows that have these values in their primary key. */
  among(column: CatalogColumn, values: readonly string[]): Statement;
  /** Deletes those rows or, with `assignment`, updates them. Takes no lock on any other row. */
  change(table: Statement, column: CatalogColumn, values: readonly string[], assignment?: Statement): Statement;
  /** The same for up to `limit` matching rows that no one has locked. Resolves to whether there may be more. */
  changeSome(run: Run, change: SomeRows): Promise<boolean>;
  /** Runs an INSERT of one row. Resolves to false if its key is taken, waiting for whoever is taking it. */
  insertNew(run: Run, insert: Statement): Promise<boolean>;
  /** Selects `writers`: the transactions that may hold numbers of a column that are not yet visible. */
  writers?(table: string, column: string): Statement;

  /** Locks the keys and inserts the events, or else writes nothing. With `along`, in one statement on PostgreSQL. */
  emit(run: Run, schema: Statement, events: readonly Draft[], along?: Along): Promise<Emission>;
  /** Records events in a consumer's inbox. */
  admit(run: Run, schema: Statement, consumer: string, events: readonly Admission[]): Promise<Verdict[]>;
  /** Fails if an error has ended the transaction. */
  stillOpen(schema: Statement): Statement;
}

/** A write that goes before events. If the key of an INSERT is taken, they are left out. */
export type Along = { readonly update: Statement } | { readonly insert: Statement; readonly undo: Statement };

export type Emission = 'written' | 'taken' | 'no transaction';

export interface SomeRows {
  readonly table: Statement;
  /** The columns of a unique key. */
  readonly key: Statement;
  readonly where: Statement;
  readonly limit: number;
  readonly assignment?: Statement;
}
