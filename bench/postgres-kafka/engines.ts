import { connectorConfig } from '../../test/servers/debezium.ts';
import type { Bench } from '../shared/bench.ts';
import { debeziumPeer, type Goal } from '../shared/debezium.ts';
import { PARTITIONS } from '../shared/kafka.ts';
import type { BenchDatabase } from '../shared/postgres.ts';
import { runTailraceOnce, startTailrace } from '../shared/tailrace.ts';
import type { meter } from '../shared/usage.ts';

/** One run's work. Its name is the prefix of its topic. */
export interface Job {
  name: string;
  db: BenchDatabase;
  /** Whether to copy the table's rows, or stream from where `mark` was called. */
  copy: boolean;
  goal?: Goal;
}

export interface Running {
  pid: number;
  usage: ReturnType<typeof meter>;
  alive(): unknown;
  stop(): Promise<void>;
}

export interface Engine {
  name: string;
  /** How many runs of a backlog or a copy to measure. */
  runs: number;
  /** How many unmeasured runs it needs first. */
  warmUps: number;
  /** Takes a slot, while the table is still empty. */
  mark(job: Job): Promise<void>;
  start(job: Job): Promise<Running>;
}

export const topicOf = ({ name }: Job) => `${name}.public.orders`;

export async function startEngines(bench: Bench, brokers: string[]) {
  const engines: Engine[] = [];
  if (bench.engines.includes('tailrace')) engines.push(tailrace(bench, brokers));
  if (bench.engines.includes('debezium')) engines.push(await debezium(bench, brokers, true));
  if (bench.engines.includes('debezium-defaults')) engines.push(await debezium(bench, brokers, false));
  return engines;
}

function tailrace(bench: Bench, brokers: string[]): Engine {
  const config = ({ name, db }: Job) => ({
    name,
    source: { url: db.url, tables: ['orders'] },
    sinks: { events: { type: 'kafka', brokers, partitions: PARTITIONS } },
  });
  return {
    name: 'tailrace',
    runs: bench.runs,
    // Each run is a new process, so it is always cold.
    warmUps: 0,
    mark: (job) => runTailraceOnce(bench, config(job)),
    start: async (job) => startTailrace(bench, config(job)),
  };
}

async function debezium(bench: Bench, brokers: string[], tuned: boolean): Promise<Engine> {
  const peer = await debeziumPeer(bench, brokers, { tuned });
  return {
    name: tuned ? 'debezium' : 'debezium-defaults',
    // No target rests on the defaults, and they are slow.
    runs: tuned ? bench.runs : 1,
    warmUps: tuned && !bench.quick ? 2 : 0,
    async mark({ name, db }) {
      await db.sql(`create publication ${name} for table orders`);
      await db.sql(`select pg_create_logical_replication_slot($1, 'pgoutput')`, [name]);
    },
    start({ name, db, copy, goal }) {
      const config = {
        ...connectorConfig('postgres', db.url, name, brokers),
        'table.include.list': 'public.orders',
        'publication.autocreate.mode': 'filtered',
        'snapshot.mode': copy ? 'initial' : 'no_data',
        ...(tuned && { 'snapshot.fetch.size': 20_000 }),
      };
      return peer.start(name, config, goal);
    },
  };
}
