// PostgreSQL to Kafka: Tailrace with its defaults, against Debezium tuned and with its defaults.
import { DEBEZIUM_VERSION } from '../test/servers/debezium.ts';
import { newestJava } from '../src/app/demo/java.ts';
import { KAFKA_VERSION } from '../test/servers/kafka.ts';
import type { Suite } from './shared/bench.ts';
import { benchKafka } from './shared/kafka.ts';
import { startEngines } from './to-kafka/engines.ts';
import { postgresSource } from './to-kafka/postgres.ts';
import { runScenarios } from './to-kafka/scenarios.ts';
import type { Workload } from './to-kafka/throughput.ts';

const BACKLOG: Workload = { title: 'Backlog, 100 rows a commit', rows: 1_000_000, perTransaction: 100, times: 3 };
const SINGLE: Workload = { title: 'Backlog, 1 row a commit', rows: 700_000, perTransaction: 1, times: 2 };
const COPY: Workload = { title: 'First copy, serial keys', rows: 1_500_000, times: 3 };
const wide = (narrow: Workload) => ({ ...narrow, title: `${narrow.title}, wide`, rows: narrow.rows / 5, wide: true });

const WORKLOADS = {
  backlog: BACKLOG,
  'backlog-wide': wide(BACKLOG),
  single: SINGLE,
  'single-wide': wide(SINGLE),
  copy: COPY,
  'copy-uuid': { ...COPY, title: 'First copy, uuid keys', key: 'uuid' as const },
  'copy-wide': wide(COPY),
};

export default {
  scenarios: [...Object.keys(WORKLOADS), 'latency', 'idle'],
  engines: ['tailrace', 'debezium', 'debezium-defaults', 'ceiling'],
  async run(bench) {
    const [source, kafka, java] = await Promise.all([postgresSource(bench), benchKafka(bench), newestJava()]);
    console.log(`PostgreSQL 18, Kafka ${KAFKA_VERSION}, Debezium ${DEBEZIUM_VERSION} on Java ${java.version}`);
    await runScenarios({ bench, source, kafka, engines: await startEngines(bench, kafka) }, WORKLOADS);
  },
} satisfies Suite;
