import { type Properties, startDebezium } from '../../test/servers/debezium.ts';
import type { Bench } from './bench.ts';
import { meter } from './usage.ts';

export type Goal = 'throughput' | 'latency';

const TUNED_JVM = ['-Xmx2g', '-XX:+UseParallelGC', '-Dorg.slf4j.simpleLogger.log.io.debezium.metrics=off'];
// As Kafka's own start-up scripts set it.
const STOCK_JVM = [
  '-Xms256M',
  '-Xmx2G',
  '-XX:+UseG1GC',
  '-XX:MaxGCPauseMillis=20',
  '-XX:InitiatingHeapOccupancyPercent=35',
];

const TUNED_WORKER = { 'key.converter.schemas.enable': false, 'value.converter.schemas.enable': false };
const TUNED_CONNECTOR = {
  'decimal.handling.mode': 'string',
  'time.precision.mode': 'isostring',
  'extended.headers.enabled': false,
  'statistics.metrics.enabled': false,
  'producer.override.enable.idempotence': true,
  'producer.override.max.in.flight.requests.per.connection': 5,
};
const TUNED_FOR: Record<Goal, Properties> = {
  throughput: {
    'poll.interval.ms': 10,
    'max.batch.size': 2048,
    'max.queue.size': 8192,
    'producer.override.batch.size': 524288,
    'producer.override.linger.ms': 10,
  },
  latency: { 'poll.interval.ms': 1, 'producer.override.linger.ms': 0 },
};

/**
 * A Connect worker on the newest Java, tuned or with its defaults. It lives as long as the suite, so that its JIT
 * stays warm (which takes two or three million rows), and is frozen between its turns.
 */
export async function debeziumPeer(bench: Bench, brokers: string[], { tuned }: { tuned: boolean }) {
  const settings = tuned ? { jvm: TUNED_JVM, properties: TUNED_WORKER } : { jvm: STOCK_JVM };
  const worker = await bench.own(startDebezium({ brokers, ...settings }));
  const freeze = () => process.kill(worker.pid, 'SIGSTOP');
  freeze();

  return {
    worker,
    /** Runs a connector: `config` is from `connectorConfig`, and gets the tuning for `goal`. */
    async start(name: string, config: Properties, goal: Goal = 'throughput') {
      process.kill(worker.pid, 'SIGCONT');
      const usage = meter(worker.pid);
      await worker.rest('POST', '/connectors', {
        name,
        config: { ...(tuned && { ...TUNED_CONNECTOR, ...TUNED_FOR[goal] }), ...config },
      });
      return {
        pid: worker.pid,
        usage,
        /** Throws if its task has failed. */
        async alive() {
          const [task] = (await worker.rest('GET', `/connectors/${name}/status`)).tasks;
          if (task?.state === 'FAILED') throw new Error(task.trace);
        },
        /** Its offsets are kept, so a later connector of the same name goes on from here. */
        async stop() {
          await worker.removeConnector(name);
          freeze();
        },
      };
    },
  };
}
