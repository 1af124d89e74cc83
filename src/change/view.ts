import type { Key } from './key.ts';
import type { Row } from './row.ts';
import type { Table } from './table.ts';

/** A view that reaches a sink as if it were a table. Its rows are read again when a table that it follows changes. */
export interface ViewFeed {
  /** With or without its schema. */
  readonly view: string;
  /** The column that tells its rows apart. */
  readonly key: string;
  readonly follows: readonly Follow[];
}

/** A change to `table` concerns the view's rows in which `column` has the changed row's value of `by`. */
export interface Follow {
  readonly table: string;
  /** By default, the table's key. */
  readonly by?: string | undefined;
  readonly column: string;
}

/** What a sink wants of views. */
export interface ViewFeeds {
  readonly feeds: readonly ViewFeed[];
  /** Whether the sink wants a followed table itself, too. */
  takes(table: Table): boolean;
  /** Whether a name in a feed means this table. */
  names(name: string, table: Table): boolean;
}

/** Reads a database's views, as they are at the time of each call. A view's key is one column. */
export interface Views {
  /** Its layout, with no key, or nothing if there is no such view. */
  describe(name: string): Promise<Table | undefined>;
  /** A text that changes when the view or its columns do. Nothing if it is gone. */
  definition(view: Table): Promise<string | undefined>;
  /** The first keys above `after`, in the server's order. */
  keysAfter(view: Table, after: Key | undefined, limit: number): Promise<Key[]>;
  keysWith(view: Table, column: number, values: readonly string[]): Promise<Key[]>;
  rows(view: Table, keys: readonly Key[]): Promise<Row[]>;
  close(): void;
}
