// Sinks behind Kafka against the same sinks fed directly, Avro against JSON, and one sink's work over several processes.
import { setTimeout as sleep } from 'node:timers/promises';
import { startRegistry } from '../test/servers/registry.ts';
import { eventually } from '../test/support/eventually.ts';
import { uniqueName } from '../test/support/unique-name.ts';
import * as destinations from './kafka-source/destinations.ts';
import type { Destination } from './kafka-source/destinations.ts';
import { arrivalRate } from './shared/arrival-rate.ts';
import type { Bench, Suite } from './shared/bench.ts';
import { meterTurn } from './shared/cpu-split.ts';
import { benchKafka, type BenchKafka } from './shared/kafka.ts';
import { loadOrders, OrdersChecksum, ordersSchema } from './shared/orders.ts';
import { benchPostgres, type BenchPostgres } from './shared/postgres.ts';
import { runTailraceOnce, startTailrace } from './shared/tailrace.ts';

interface Rig {
  bench: Bench;
  postgres: BenchPostgres;
  kafka: BenchKafka;
}

const ROWS = { replica: 1_000_000, search: 200_000, cache: 1_000_000, warehouse: 1_000_000 };

export default {
  scenarios: [...Object.keys(ROWS), 'avro', 'processes'],
  engines: ['kafka', 'direct'],
  async run(bench) {
    const rig = { bench, postgres: await benchPostgres(bench), kafka: await benchKafka(bench) };
    let replica: Destination | undefined;
    const replicas = async () => (replica ??= await destinations.replica(bench));
    for (const scenario of bench.scenarios) {
      if (scenario === 'avro') await avro(rig, await replicas());
      else if (scenario === 'processes') await processes(rig, await replicas());
      else {
        const sink = scenario as keyof typeof ROWS;
        await againstDirect(rig, sink, await (sink === 'replica' ? replicas() : destinations[sink](bench)));
      }
    }
  },
} satisfies Suite;

const configOf = (name: string, url: string, sink: object) => ({ name, source: { url }, sinks: { out: sink } });
const urlOf = (kafka: BenchKafka) => `kafka://${kafka.brokers[0]}`;

/** A config that writes `url`'s orders to topics, and one that takes them to a new target. Both are set up, on no rows. */
async function throughKafka({ bench, kafka }: Rig, url: string, destination: Destination, options: object = {}) {
  const name = uniqueName('bench');
  const target = await destination(name);
  const upstream = configOf(name, url, { type: 'kafka', brokers: kafka.brokers, await_visible: true, ...options });
  const config = configOf(name, urlOf(kafka), target.sink);
  await runTailraceOnce(bench, upstream);
  await runTailraceOnce(bench, config);
  return { upstream, config, target, topic: `${name}.public.orders` };
}

async function drain(
  bench: Bench,
  config: ReturnType<typeof configOf>,
  count: () => Promise<number>,
  rows: number,
  servers: Parameters<typeof meterTurn>[0],
) {
  const endTurn = meterTurn(servers);
  const running = startTailrace(bench, config);
  const rate = await arrivalRate(count, rows, { ...running, pollMs: 50 });
  const usage = running.usage();
  const cpu = endTurn(usage);
  await running.stop();
  return { rate, cpu, memory: usage.peakMegabytes };
}

async function againstDirect(rig: Rig, sink: keyof typeof ROWS, destination: Destination) {
  const { bench, postgres, kafka } = rig;
  const [db, rows] = [await postgres.database(ordersSchema()), bench.rows(ROWS[sink])];
  const direct = async () => {
    const name = uniqueName('bench');
    const target = await destination(name);
    const config = configOf(name, db.url, target.sink);
    await runTailraceOnce(bench, config);
    return { config, target, upstream: undefined, topic: undefined };
  };
  // A search node is slow until its compiler has warmed up, so an unmeasured turn comes first.
  const turns = sink === 'search' ? [{ engine: '', ...(await direct()) }] : [];
  const relayed = [];
  for (const engine of Array.from({ length: bench.runs }, () => bench.engines).flat()) {
    relayed.push({ engine, ...(await (engine === 'kafka' ? throughKafka(rig, db.url, destination) : direct())) });
  }
  await loadOrders(db, rows, 100);
  const expected = await OrdersChecksum.of(db);

  for (const { engine, upstream, config, target, topic } of [...turns, ...relayed]) {
    if (upstream) await runTailraceOnce(bench, upstream);
    await target.prime?.(rows);
    const { rate, cpu, memory } = await drain(bench, config, () => target.count(rows), rows, {
      source: upstream ? kafka : postgres,
      target,
    });
    await target.finish(expected);
    if (topic) await kafka.deleteTopic(topic);
    if (!engine) continue;
    bench.record({ name: `Backlog to ${sink}`, unit: 'rows/s', target: { atLeast: 0.8, of: 'direct' } }, engine, rate);
    cpu.record(bench, `Backlog to ${sink}`, engine, rows);
    bench.record({ name: `Backlog to ${sink}: peak memory`, unit: 'MB' }, engine, memory);
  }
  await db.drop();
}

async function avro(rig: Rig, destination: Destination) {
  const { bench, postgres, kafka } = rig;
  const registry = await bench.own(startRegistry());
  const [db, rows] = [await postgres.database(ordersSchema()), bench.rows(1_000_000)];
  const formats = { JSON: {}, Avro: { format: 'avro', schema_registry: { url: registry.url } } };
  const relay = (options: object) => throughKafka(rig, db.url, destination, { await_visible: false, ...options });
  const warmUp = await relay({});
  const runs = [];
  for (let run = 0; run < bench.runs; run++)
    runs.push({ JSON: await relay(formats.JSON), Avro: await relay(formats.Avro) });
  await loadOrders(db, rows, 100);
  const expected = await OrdersChecksum.of(db);
  await runTailraceOnce(bench, warmUp.upstream);

  for (const run of runs) {
    const rates: Record<string, number[]> = { 'to Kafka': [], 'from Kafka to replica': [] };
    for (const [format, { upstream, config, target, topic }] of Object.entries(run)) {
      const legs = {
        'to Kafka': await drain(bench, upstream, () => kafka.count(topic), rows, { source: postgres, target: kafka }),
        'from Kafka to replica': await drain(bench, config, () => target.count(rows), rows, { source: kafka, target }),
      };
      await target.finish(expected);
      await kafka.deleteTopic(topic);
      for (const [leg, { rate, cpu }] of Object.entries(legs)) {
        bench.record({ name: `${format} ${leg}`, unit: 'rows/s' }, 'kafka', rate);
        cpu.record(bench, `${format} ${leg}`, 'kafka', rows);
        rates[leg]!.push(rate);
      }
    }
    for (const [leg, [json, binary]] of Object.entries(rates)) {
      bench.record(
        { name: `Avro's share of JSON's rate ${leg}`, unit: '%', target: { atLeast: 90 } },
        'kafka',
        (100 * binary!) / json!,
      );
    }
  }
  await db.drop();
}

/** The members wait on empty topics, so that none has a head start, and the backlog flows through to them. */
async function processes(rig: Rig, destination: Destination) {
  const { bench, postgres, kafka } = rig;
  const [db, rows] = [await postgres.database(ordersSchema()), bench.rows(1_000_000)];
  const turns = [];
  for (const count of Array.from({ length: bench.runs }, () => [1, 2, 4]).flat()) {
    turns.push({ count, ...(await throughKafka(rig, db.url, destination, { partitions: 12 })) });
  }
  await loadOrders(db, rows, 100);
  const expected = await OrdersChecksum.of(db);

  for (const { count, upstream, config, target, topic } of turns) {
    const members = Array.from({ length: count }, () => startTailrace(bench, config));
    await eventually(() => members.every((member) => member.output().includes('Streaming')));
    await sleep(2000);
    const before = members.map((member) => member.usage().cpuSeconds);
    await Promise.all([runTailraceOnce(bench, upstream), arrivalRate(() => target.count(rows), rows, { pollMs: 200 })]);
    const spent = members.map((member, at) => ((member.usage().cpuSeconds - before[at]!) * 1e6) / rows);
    await Promise.all(members.map((member) => member.stop()));
    await target.finish(expected);
    await kafka.deleteTopic(topic);
    const figures = {
      all: spent.reduce((sum, cpu) => sum + cpu),
      busiest: Math.max(...spent),
      idlest: Math.min(...spent),
    };
    for (const [which, cpu] of Object.entries(figures)) {
      bench.record({ name: `CPU of ${count} to a replica: ${which}`, unit: 'µs/row' }, 'kafka', cpu);
    }
  }
  await db.drop();
}
