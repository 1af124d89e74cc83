// MySQL to Kafka: Tailrace with its defaults, against Debezium tuned and warm.
import { DEBEZIUM_VERSION } from '../test/servers/debezium.ts';
import { KAFKA_VERSION } from '../test/servers/kafka.ts';
import type { Suite } from './shared/bench.ts';
import { benchKafka } from './shared/kafka.ts';
import { startEngines } from './to-kafka/engines.ts';
import { mysqlSource } from './to-kafka/mysql.ts';
import { runScenarios } from './to-kafka/scenarios.ts';

const WORKLOADS = {
  backlog: { title: 'Backlog, 100 rows a commit', rows: 1_000_000, perTransaction: 100, times: 3 },
  single: { title: 'Backlog, 1 row a commit', rows: 500_000, perTransaction: 1, times: 3 },
  copy: { title: 'First copy', rows: 1_500_000, times: 3 },
};

export default {
  scenarios: [...Object.keys(WORKLOADS), 'latency'],
  engines: ['tailrace', 'debezium'],
  async run(bench) {
    const [source, kafka] = await Promise.all([mysqlSource(bench), benchKafka(bench)]);
    console.log(`MySQL 8.4, Kafka ${KAFKA_VERSION}, Debezium ${DEBEZIUM_VERSION}`);
    await runScenarios({ bench, source, kafka, engines: await startEngines(bench, kafka) }, WORKLOADS);
  },
} satisfies Suite;
