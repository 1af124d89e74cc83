// PostgreSQL to Kafka: Tailrace with its defaults, against Debezium tuned and with its defaults.
import { DEBEZIUM_VERSION } from '../test/servers/debezium.ts';
import { newestJava } from '../src/app/demo/java.ts';
import { KAFKA_VERSION } from '../test/servers/kafka.ts';
import { startEngines } from './postgres-kafka/engines.ts';
import { idle, latency } from './postgres-kafka/live.ts';
import { throughput, type Workload } from './postgres-kafka/throughput.ts';
import type { Suite } from './shared/bench.ts';
import { benchKafka } from './shared/kafka.ts';
import { benchPostgres } from './shared/postgres.ts';

const BACKLOG: Workload = { title: 'Backlog, 100 rows a commit', rows: 1_000_000, perTransaction: 100, times: 3 };
const SINGLE: Workload = { title: 'Backlog, 1 row a commit', rows: 700_000, perTransaction: 1, times: 2 };
const COPY: Workload = { title: 'First copy, serial keys', rows: 1_500_000, times: 3 };
const wide = (narrow: Workload) => ({ ...narrow, title: `${narrow.title}, wide`, rows: narrow.rows / 5, wide: true });

const WORKLOADS: Record<string, Workload> = {
  backlog: BACKLOG,
  'backlog-wide': wide(BACKLOG),
  single: SINGLE,
  'single-wide': wide(SINGLE),
  copy: COPY,
  'copy-uuid': { ...COPY, title: 'First copy, uuid keys', key: 'uuid' },
  'copy-wide': wide(COPY),
};

export default {
  scenarios: [...Object.keys(WORKLOADS), 'latency', 'idle'],
  engines: ['tailrace', 'debezium', 'debezium-defaults', 'ceiling'],
  async run(bench) {
    const [postgres, kafka, java] = await Promise.all([benchPostgres(bench), benchKafka(bench), newestJava()]);
    console.log(`PostgreSQL 18, Kafka ${KAFKA_VERSION}, Debezium ${DEBEZIUM_VERSION} on Java ${java.version}`);
    const rig = { bench, postgres, kafka, engines: await startEngines(bench, kafka.brokers) };

    for (const scenario of bench.scenarios) {
      const workload = WORKLOADS[scenario];
      if (workload) {
        await throughput(rig, scenario, workload);
        continue;
      }
      const cold = rig.engines.filter((engine) => engine.warmUps > 1);
      if (cold.length > 0) await throughput({ ...rig, engines: cold }, 'warm-up', BACKLOG, { measure: false });
      for (const engine of rig.engines) await (scenario === 'latency' ? latency : idle)(rig, engine);
    }
  },
} satisfies Suite;
