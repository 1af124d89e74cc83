import { connectorConfig } from '../../test/servers/debezium.ts';
import { eventually } from '../../test/support/eventually.ts';
import type { Running } from '../postgres-kafka/engines.ts';
import type { Bench } from '../shared/bench.ts';
import { debeziumPeer, type Goal } from '../shared/debezium.ts';
import { type BenchKafka, PARTITIONS } from '../shared/kafka.ts';
import { runTailraceOnce, startTailrace } from '../shared/tailrace.ts';
import type { Orders } from './orders.ts';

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
  /** How many unmeasured runs it needs first. */
  warmUps: number;
  /** Saves a position, while the table is still empty. */
  mark(job: Job): Promise<void>;
  start(job: Job): Promise<Running>;
}

export const topicOf = ({ name, db }: Job) => `${name}.${db.name}.orders`;

export async function startEngines(bench: Bench, kafka: BenchKafka) {
  const engines: Engine[] = [];
  if (bench.engines.includes('tailrace')) engines.push(tailrace(bench, kafka));
  if (bench.engines.includes('debezium')) engines.push(await debezium(bench, kafka));
  return engines;
}

function tailrace(bench: Bench, { brokers }: BenchKafka): Engine {
  const config = ({ name, db }: Job) => ({
    name,
    source: { url: db.url, tables: ['orders'] },
    sinks: { events: { type: 'kafka', brokers, partitions: PARTITIONS } },
  });
  return {
    name: 'tailrace',
    // Each run is a new process, so it is always cold.
    warmUps: 0,
    mark: (job) => runTailraceOnce(bench, config(job)),
    start: async (job) => startTailrace(bench, config(job)),
  };
}

async function debezium(bench: Bench, { brokers, count }: BenchKafka): Promise<Engine> {
  const peer = await debeziumPeer(bench, brokers, { tuned: true });
  const config = ({ name, db, copy }: Job) => ({
    ...connectorConfig('mysql', db.url, name, brokers),
    'table.include.list': `${db.name}.orders`,
    'snapshot.mode': copy ? 'initial' : 'no_data',
    'include.schema.changes': false,
  });
  return {
    name: 'debezium',
    warmUps: bench.quick ? 0 : 2,
    async mark(job) {
      // With no rows to send, only a heartbeat makes Connect store an offset.
      const running = await peer.start(job.name, { ...config(job), 'heartbeat.interval.ms': 100 });
      await eventually(async () => (await count(`__debezium-heartbeat.${job.name}`)) > 0);
      await running.stop();
    },
    start: (job) => peer.start(job.name, config(job), job.goal),
  };
}
