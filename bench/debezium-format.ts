// PostgreSQL to Kafka in Debezium's own format, with embedded schemas: the same bytes from both engines.
import { connectorConfig } from '../test/servers/debezium.ts';
import type { Engine, Job } from './postgres-kafka/engines.ts';
import { throughput, type Workload } from './postgres-kafka/throughput.ts';
import type { Bench, Suite } from './shared/bench.ts';
import { debeziumPeer } from './shared/debezium.ts';
import { benchKafka, PARTITIONS } from './shared/kafka.ts';
import { benchPostgres } from './shared/postgres.ts';
import { runTailraceOnce, startTailrace } from './shared/tailrace.ts';

const BACKLOG: Workload = { title: 'Backlog with embedded schemas', rows: 500_000, perTransaction: 100, times: 3 };
const JSON_CONVERTER = 'org.apache.kafka.connect.json.JsonConverter';

export default {
  scenarios: ['schemas'],
  // Schemas make a message five times as large, so compression may pay where it otherwise does not.
  engines: ['tailrace', 'debezium', 'debezium-uncompressed'],
  async run(bench) {
    const [postgres, kafka] = await Promise.all([benchPostgres(bench), benchKafka(bench)]);
    const engines = [tailrace(bench, kafka.brokers), ...(await debezium(bench, kafka.brokers))];
    const chosen = engines.filter(({ name }) => bench.engines.includes(name));
    await throughput({ bench, postgres, kafka, engines: chosen }, 'schemas', BACKLOG);
  },
} satisfies Suite;

function tailrace(bench: Bench, brokers: string[]): Engine {
  // The modes of the tuned connector.
  const format = { decimals: 'string', times: 'isostring', context_headers: false };
  const config = ({ name, db }: Job) => ({
    name,
    source: { url: db.url, tables: ['orders'] },
    sinks: { events: { type: 'kafka', brokers, partitions: PARTITIONS, debezium: format } },
  });
  return {
    name: 'tailrace',
    runs: bench.runs,
    warmUps: 0,
    mark: (job) => runTailraceOnce(bench, config(job)),
    start: async (job) => startTailrace(bench, config(job)),
  };
}

async function debezium(bench: Bench, brokers: string[]): Promise<Engine[]> {
  if (!bench.engines.some((name) => name.startsWith('debezium'))) return [];
  const peer = await debeziumPeer(bench, brokers, { tuned: true });
  const engine = (name: string, compression: string, warmUps: number): Engine => ({
    name,
    runs: bench.runs,
    warmUps: bench.quick ? 0 : warmUps,
    async mark(job) {
      await job.db.sql(`create publication ${job.name} for table orders`);
      await job.db.sql(`select pg_create_logical_replication_slot($1, 'pgoutput')`, [job.name]);
    },
    start: (job) =>
      peer.start(job.name, {
        ...connectorConfig('postgres', job.db.url, job.name, brokers),
        'table.include.list': 'public.orders',
        'snapshot.mode': 'no_data',
        // Naming the converters here turns their schemas back on.
        'key.converter': JSON_CONVERTER,
        'value.converter': JSON_CONVERTER,
        'producer.override.compression.type': compression,
      }),
  });
  // They share one worker, so the first warms it for both.
  return [
    engine('debezium', 'lz4', 4),
    engine('debezium-uncompressed', 'none', bench.engines.includes('debezium') ? 0 : 4),
  ];
}
