import type { Change } from './change.ts';
import type { Key } from './key.ts';
import type { Table } from './table.ts';
import type { ViewFeeds } from './view.ts';

/** Named texts. Names are ASCII and under 250 bytes; a text may take a few megabytes. Writing `null` removes one. */
export type Records = Readonly<Record<string, string | null>>;

/** Where a sink keeps its checkpoint, and where commands leave requests. Any process may use it, with no claim. */
export interface CheckpointStore {
  /** The records whose names start with `prefix`, as of now. Creates nothing, and is cheap to call every second. */
  read(prefix: string): Promise<Map<string, string>>;
  write(records: Records): Promise<void>;
}

/** Where changes go. A sink connects when first used, and again after an outage. */
export interface Sink {
  /**
   * - `rows`: the current state. After a gap it is copied again.
   * - `events`: every change. After a gap it stops.
   * - `nothing`: a cache. It is never copied to; where another sink would be, it gets a truncate.
   */
  readonly holds: 'rows' | 'events' | 'nothing';
  /**
   * What happens to a change whose new row has unsent cells.
   * - `keep`: the sink gets it as it is. It updates the other cells of a row that it has, moving the row if its key
   *   changed, and may ignore the change if it has none.
   * - `reread`: the cells are read from the table first. They stay unsent if the row is gone.
   * - `requeue`: the sink gets a delete of any old key now, and the whole row later.
   */
  readonly unsent: 'keep' | 'reread' | 'requeue';
  readonly acceptsKeyless: boolean;
  /** Whether a change must be visible to queries on the source before the sink gets it. */
  readonly needsVisible: boolean;
  /** Whether it is told of every source commit, by a write with no changes if need be, and resumes only after one. */
  readonly seesCommits?: boolean;
  /** How much of a backlog it likes in one write, if that is more than the usual. */
  readonly batchBytes?: number;
  /** Views that it takes as if they were tables. Its claims then have `keysWith`. */
  readonly views?: ViewFeeds;
  readonly store: CheckpointStore;
  /** Raises the epoch of these lanes above every earlier one. From then on, their older claims fail with `fenced`. */
  claim(lanes: readonly string[]): Promise<Claim>;
  close(): Promise<void>;
}

/** A sink while we own it. After any failure the claim is released, and all since the last `save` is sent again. */
export interface Claim {
  /**
   * An atomic claim gathers `prepare` and `write` calls in one transaction, which the next `save` commits. That call
   * comes at a source commit, without waiting for the writes, and must take effect in order with them. Otherwise a write
   * is durable once it resolves, and `save` comes after that, while later writes go on.
   */
  readonly atomic: boolean;
  /** How many writes may be under way at once, which may vary. For each key, they take effect in the order of the calls. */
  readonly concurrency: number;
  /** Tells of several tables that are about to be prepared, for a sink that can make their targets together. */
  expect?(tables: readonly Table[]): Promise<void>;
  /**
   * Makes the target fit this layout. It is called for each table at the start and at each news, while no write is under
   * way. `previous` is the layout of the last call that was saved or made, so a crash may repeat a step.
   */
  prepare(table: Table, previous: Table | undefined): Promise<Target>;
  /** Throws `rejected`, naming table, key and reason, for a row that can never be written. */
  write(changes: readonly Change[], midTransaction?: boolean): Promise<void>;
  /** Writes records to the store, if this claim still stands. It need not be all or nothing, unless atomic. */
  save(records: Records): Promise<void>;
  /** The pipeline has begun to wait for the writes under way, so a sink that lingers should send them now. */
  hurry?(): void;
  /** Called at a marker, after its writes and before its save: makes them visible to the sink's readers. */
  settle?(): Promise<void>;
  /**
   * All that the target holds, as reads, with every cell in its canonical form and a missing one as NULL. A log may also
   * yield deletes and older rows, in order for each key. It runs beside writes, and covers all that was saved before it.
   */
  readBack?(table: Table): AsyncIterable<readonly Change[]>;
  /** Starts an empty target beside the one that readers use, while no write is under way. `copied` swaps them. */
  rebuild?(table: Table): Promise<Target>;
  /** A copy of the table has ended: called after its writes, and before the save that records it. */
  copied?(table: Table): Promise<void>;
  /** The keys of at least those rows, written before the call, in which a column has one of these values. */
  keysWith?(table: Table, column: number, values: readonly string[]): Promise<Key[]>;
  /** Ends what is under way, promptly. Never throws. */
  release(): Promise<void>;
}

/** Where one table's rows go: a table, a topic, an index. */
export interface Target {
  /** Changes when the target is replaced, which has it copied again. */
  readonly identity: string;
  /** It holds no rows, so a copy need not end in a sweep. */
  readonly empty: boolean;
  /** Whether `write` takes truncates. If not, they arrive as a sweep's deletes. */
  readonly truncates: boolean;
  /** It may have dropped rows by age, so one that it lacks is unknown, not missing. */
  readonly forgetful?: boolean;
  /** Why what it holds does not fit the new layout, and must be copied again. */
  readonly stale?: string | undefined;
}
