// MySQL to Kafka: Tailrace with its defaults, against Debezium tuned and warm.
import { DEBEZIUM_VERSION } from '../test/servers/debezium.ts';
import { KAFKA_VERSION } from '../test/servers/kafka.ts';
import { startEngines } from './mysql-kafka/engines.ts';
import { benchMysql } from './mysql-kafka/orders.ts';
import { latency, throughput, type Workload } from './mysql-kafka/scenarios.ts';
import type { Suite } from './shared/bench.ts';
import { benchKafka } from './shared/kafka.ts';

const WORKLOADS: Record<string, Workload> = {
  backlog: { title: 'Backlog, 100 rows a commit', rows: 1_000_000, perTransaction: 100 },
  single: { title: 'Backlog, 1 row a commit', rows: 500_000, perTransaction: 1 },
  copy: { title: 'First copy', rows: 1_500_000 },
};

export default {
  scenarios: [...Object.keys(WORKLOADS), 'latency'],
  engines: ['tailrace', 'debezium'],
  async run(bench) {
    const [mysql, kafka] = await Promise.all([benchMysql(bench), benchKafka(bench)]);
    console.log(`MySQL 8.4, Kafka ${KAFKA_VERSION}, Debezium ${DEBEZIUM_VERSION}`);
    const rig = { bench, mysql, kafka, engines: await startEngines(bench, kafka) };

    for (const scenario of bench.scenarios) {
      const workload = WORKLOADS[scenario];
      if (workload) {
        await throughput(rig, workload);
        continue;
      }
      const cold = rig.engines.filter((engine) => engine.warmUps > 1);
      if (cold.length > 0) await throughput({ ...rig, engines: cold }, WORKLOADS.backlog!, 0);
      for (const engine of rig.engines) await latency(rig, engine);
    }
  },
} satisfies Suite;
