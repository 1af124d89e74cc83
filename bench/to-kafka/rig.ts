import type { Properties } from '../../test/servers/debezium.ts';
import type { Bench } from '../shared/bench.ts';
import type { Goal } from '../shared/debezium.ts';
import type { BenchKafka } from '../shared/kafka.ts';
import type { OrdersChecksum, Shape } from '../shared/orders.ts';
import type { meter } from '../shared/usage.ts';

/** What every scenario runs on. */
export interface Rig {
  bench: Bench;
  source: Source;
  kafka: BenchKafka;
  engines: Engine[];
}

export interface Source {
  pid: number;
  /** An empty table, in a new database. */
  orders(shape?: Shape): Promise<Orders>;
}

export interface Orders {
  connector: 'postgres' | 'mysql';
  url: string;
  schema: string;
  /** What Debezium needs for this kind of source, besides the connection. */
  tuning: Properties;
  load(rows: number, perTransaction: number): Promise<unknown>;
  /** Commits one row at a time, at random times, `perSecond` on average. Returns how many it did in that time. */
  writeAtRate(perSecond: number, seconds: number): Promise<number>;
  checksum(): Promise<OrdersChecksum>;
  /** Where Debezium can be given its starting point without being run. */
  takeSlot?(name: string): Promise<void>;
  /** How fast the server hands the rows to a reader that only counts them. `mark` comes while the table is empty. */
  ceiling?: { mark(): Promise<void>; rate(rows: number, copy: boolean): Promise<number> };
  drop(): Promise<unknown>;
}

/** One run's work. Its name is the prefix of its topic. */
export interface Job {
  name: string;
  db: Orders;
  /** Whether to copy the table's rows, or stream from where `mark` was called. */
  copy: boolean;
  goal?: Goal;
}

export interface Engine {
  name: string;
  /** How many runs of a backlog or a copy to measure. */
  runs: number;
  /** How many unmeasured runs it needs first. */
  warmUps: number;
  /** Saves a position, while the table is still empty. */
  mark(job: Job): Promise<void>;
  start(job: Job): Promise<Running>;
}

export interface Running {
  pid: number;
  usage: ReturnType<typeof meter>;
  alive(): unknown;
  stop(): Promise<void>;
}

export const topicOf = ({ name, db }: Job) => `${name}.${db.schema}.orders`;
