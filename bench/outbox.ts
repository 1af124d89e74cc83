// The outbox, the inbox and sagas on PostgreSQL, against Debezium's EventRouter and plain code with no library.
// OLD_SNAPSHOT_SECONDS sets how long the old-snapshot scenario lasts.
import { backlog } from './outbox/backlog.ts';
import { latency, oldSnapshot } from './outbox/live.ts';
import type { Rig } from './outbox/rig.ts';
import { sagas } from './outbox/sagas.ts';
import { emit, inbox } from './outbox/transactions.ts';
import type { Suite } from './shared/bench.ts';
import { debeziumPeer } from './shared/debezium.ts';
import { benchKafka } from './shared/kafka.ts';
import { benchPostgres } from './shared/postgres.ts';

const SCENARIOS: Record<string, (rig: Rig) => Promise<void>> = {
  backlog: (rig) => backlog(rig, 10_000),
  'backlog-hot': (rig) => backlog(rig, 1),
  latency,
  emit: (rig) => emit(rig, 10_000),
  'emit-hot': (rig) => emit(rig, 1),
  inbox: (rig) => inbox(rig, 1000),
  'inbox-hot': (rig) => inbox(rig, 1),
  sagas: (rig) => sagas(rig, 1),
  'sagas-batch': (rig) => sagas(rig, 20),
  'old-snapshot': oldSnapshot,
};

export default {
  scenarios: Object.keys(SCENARIOS),
  engines: ['tailrace', 'debezium', 'plain'],
  async run(bench) {
    const [postgres, kafka] = await Promise.all([benchPostgres(bench), benchKafka(bench)]);
    const needsPeer =
      bench.engines.includes('debezium') && bench.scenarios.some((name) => /backlog|latency/.test(name));
    const debezium = needsPeer ? await debeziumPeer(bench, kafka.brokers, { tuned: true }) : undefined;
    const rig = { bench, postgres, kafka, debezium, warm: false };
    for (const scenario of bench.scenarios) await SCENARIOS[scenario]!(rig);
  },
} satisfies Suite;
