import { connectorConfig, type Properties } from '../../test/servers/debezium.ts';
import { eventually } from '../../test/support/eventually.ts';
import type { Bench } from '../shared/bench.ts';
import { debeziumPeer } from '../shared/debezium.ts';
import { type BenchKafka, PARTITIONS } from '../shared/kafka.ts';
import { runTailraceOnce, startTailrace } from '../shared/tailrace.ts';
import type { Engine, Job } from './rig.ts';

/** Those of Tailrace, tuned Debezium and Debezium with its defaults that were asked for. */
export async function startEngines(bench: Bench, kafka: BenchKafka) {
  const engines: Engine[] = [];
  if (bench.engines.includes('tailrace')) engines.push(tailrace(bench, kafka));
  if (bench.engines.includes('debezium')) engines.push((await debezium(bench, kafka, { tuned: true }))('debezium', 2));
  if (bench.engines.includes('debezium-defaults')) {
    // No target rests on the defaults, and they are slow.
    engines.push({ ...(await debezium(bench, kafka, { tuned: false }))('debezium-defaults', 0), runs: 1 });
  }
  return engines;
}

export function tailrace(bench: Bench, { brokers }: BenchKafka, sink: object = {}): Engine {
  const config = ({ name, db }: Job) => ({
    name,
    source: { url: db.url, tables: ['orders'] },
    sinks: { events: { type: 'kafka', brokers, partitions: PARTITIONS, ...sink } },
  });
  return {
    name: 'tailrace',
    runs: bench.runs,
    // Each run is a new process, so it is always cold. This one warms the broker, as Debezium's do.
    warmUps: bench.quick ? 0 : 1,
    mark: (job) => runTailraceOnce(bench, config(job)),
    start: async (job) => startTailrace(bench, config(job)),
  };
}

/** Starts a worker, and returns a maker of engines that run on it. */
export async function debezium(bench: Bench, { brokers, count }: BenchKafka, { tuned }: { tuned: boolean }) {
  const peer = await debeziumPeer(bench, brokers, { tuned });
  return (engine: string, warmUps: number, properties: Properties = {}): Engine => {
    const config = ({ name, db, copy }: Job) => ({
      ...connectorConfig(db.connector, db.url, name, brokers),
      'table.include.list': `${db.schema}.orders`,
      'publication.autocreate.mode': 'filtered',
      'snapshot.mode': copy ? 'initial' : 'no_data',
      ...(tuned && db.tuning),
      ...properties,
    });
    return {
      name: engine,
      runs: bench.runs,
      warmUps: bench.quick ? 0 : warmUps,
      async mark(job) {
        if (job.db.takeSlot) return job.db.takeSlot(job.name);
        // With no rows to send, only a heartbeat makes Connect store an offset.
        const running = await peer.start(job.name, { ...config(job), 'heartbeat.interval.ms': 100 });
        await eventually(async () => (await count(`__debezium-heartbeat.${job.name}`)) > 0);
        await running.stop();
      },
      start: (job) => peer.start(job.name, config(job), job.goal),
    };
  };
}
