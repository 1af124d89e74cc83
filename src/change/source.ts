import type { Change } from './change.ts';
import type { Key } from './key.ts';
import type { Row } from './row.ts';
import type { Table } from './table.ts';
import type { Views } from './view.ts';

/** A place in each lane: a database has one lane, Kafka has many. Only the source that made a position can read it. */
export type Positions = Readonly<Record<string, string>>;

/** The lane of a database. */
export const LOG_LANE = 'log';

/** The changes that one sink needs. A source connects when first used, and again after an outage. */
export interface Source {
  /** Checks and sets up the source, then takes its lock. Throws `busy` if another process holds it. */
  lock(signal: AbortSignal): Promise<Reader>;
  isLocked(): Promise<boolean>;
  /** How much log the server keeps for this sink's sake. */
  retainedBytes?(): Promise<number | undefined>;
  /**
   * Returns a position after all that is committed now. Whoever reads this source will yield a marker at or after it.
   * Throws `unavailable` if `saved`, a checkpoint's, is of another history, so that it cannot be compared with the mark.
   */
  mark(saved?: Positions): Promise<Positions>;
  /** Throws `undecodable` if only a lane that has stopped at a record is short of `goal`. */
  reached(at: Positions, goal: Positions): boolean;
  /** A database's views. The caller closes them. */
  views?(): Views;
  /** Removes what `lock` made on the server, and says what that was. */
  teardown(): Promise<string[]>;
  close(): Promise<void>;
}

/** A source while we hold its lock. Once the signal given to `lock` aborts, its calls end promptly. */
export interface Reader {
  readonly lanes: readonly string[];
  /**
   * Yields committed changes after `from`, in commit order, as they come; about a megabyte at most at a time, and reading
   * only a little ahead of its consumer. The first batch has news of every table. With no position, it starts wherever it
   * can. Throws `gap`, before it yields anything, if it cannot go on from `from`; it may then be called again.
   */
  stream(from: Resume): AsyncIterable<Batch>;
  /** The checkpoint now holds these positions, so the log before them may go. */
  acknowledge(positions: Positions): void;
  readonly database?: Database;
  /** Gives up the lock. With `undo`, also removes what this very `lock` call made. Never throws. */
  release(undo: boolean): Promise<void>;
}

export interface Resume {
  readonly positions: Positions;
  /** The last news that was saved of each table. */
  readonly tables: readonly Pick<TableNews, 'table' | 'memo'>[];
  /** About how large a backlog's batches should be. By default, `BATCH_BYTES`. */
  readonly batchBytes?: number | undefined;
}

/** Small enough for a batch to be encoded while it is still in the processor's cache. */
export const BATCH_BYTES: number = 512 << 10;

export interface Batch {
  /** Takes effect before the changes, each of which refers to the very `Table` object of its table's latest news. */
  readonly news: readonly TableNews[];
  readonly changes: readonly Change[];
  /** Where to resume after this batch. An empty batch moves them past what is of no interest. */
  readonly positions: Positions;
  /** True only where a transaction is too large for one batch, or news falls inside it. */
  readonly midTransaction: boolean;
  /** Somebody may be waiting for this position, and all that happened before it has been told, news included. */
  readonly marker: boolean;
}

export interface TableNews {
  readonly table: Table;
  /** The source's own notes on the table, as JSON. They are saved with the checkpoint. */
  readonly memo?: unknown;
  /** The table is no longer captured. Sinks keep what they hold of it. */
  readonly gone?: boolean;
  /** Its rows changed, or may have, with no row events. */
  readonly stale?: Staleness;
}

export interface Staleness {
  readonly reason: string;
  /** `copy` sends every row again. `repair` compares, and sends the rows that differ. */
  readonly remedy: 'copy' | 'repair';
  /** With `copy`: rows were only added, and reading on from this cursor finds them. */
  readonly cursor?: string;
  /** With `copy`: any of the sink's rows may have missed changes. */
  readonly missed?: boolean;
}

/** What a backfill needs from a source that has the tables themselves. Calls may overlap. */
export interface Database {
  /** A position after every commit that a query has seen so far. The stream soon reaches it, even when idle. */
  head(): Promise<Positions>;
  /** Resolves once queries see these changes; by default, all that was streamed so far, in earlier runs too. */
  awaitVisible(changes?: readonly Change[]): Promise<void>;
  /** About `bytes` of a keyed table's rows. A row that no one changes is in at least one chunk. */
  readChunk(table: Table, cursor: string | undefined, bytes: number): Promise<Chunk>;
  /** The rows of as many of the first keys as fit in about `bytes`, and of at least one. */
  lookUp(table: Table, keys: readonly Key[], bytes: number): Promise<Lookup>;
  /** Opens one snapshot of a keyless table. It holds all that was streamed before the call. */
  snapshot(table: Table): Promise<Snapshot>;
}

interface Rows {
  readonly rows: readonly Row[];
  /** The table no longer has this layout, and the stream will soon say so. Columns that changed are unsent. */
  readonly outdated: boolean;
}

export interface Chunk extends Rows {
  /** Absent after the last chunk. */
  readonly next: string | undefined;
  /** How much of the table has been read, from 0 to 1. An estimate. */
  readonly progress: number;
}

export interface Lookup extends Rows {
  /** How many of the keys were looked up. */
  readonly count: number;
}

export interface Snapshot {
  /** A megabyte or so at a time. */
  readonly rows: AsyncIterable<readonly Row[]>;
  readonly outdated: boolean;
  /** Whether the rows already show the effect of a streamed change. */
  includes(change: Change): boolean;
  close(): Promise<void>;
}
