import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { z } from 'zod';
import { event } from '../../dist/outbox/index.js';
import { eventually } from '../../test/support/eventually.ts';
import { Latencies, preciseNow } from '../shared/latency.ts';
import { startTailrace } from '../shared/tailrace.ts';
import { debeziumRates } from './backlog.ts';
import { application, eventRouter, NOTE, PEER_TABLE, type Rig } from './rig.ts';

/** One writer commits these in turn, so each key's times rise. */
const STAMPED = `'order', (random() * 999)::int::text, 'order.placed',
  json_build_object('at', extract(epoch from clock_timestamp()) * 1000, 'note', '${NOTE}')::text`;
const EMIT = `select tailrace.emit(${STAMPED})`;
const Stamped = event('order.placed', {
  schema: z.object({ at: z.number(), note: z.string() }),
  key: () => Math.floor(Math.random() * 1000),
});

/** Watches a topic that holds one event already. `during` times the events that `write` says it wrote. */
async function watch({ kafka }: Rig, topic: string) {
  await eventually(async () => (await kafka.count(topic)) === 1);
  const latencies = new Latencies();
  const done = new AbortController();
  let [arrived, written] = [0, 1];
  const following = kafka.follow(
    topic,
    done.signal,
    (value, at) => arrived++ > 0 && latencies.add(JSON.parse(value).at, at),
  );
  return {
    async during(write: () => Promise<number>) {
      written += await write();
      await eventually(() => arrived >= written);
      if (arrived > written) throw new Error(`${arrived} events arrived, of ${written}.`);
      return latencies.take();
    },
    stop: () => (done.abort(), following),
  };
}

export async function latency(rig: Rig) {
  const { bench } = rig;
  const seconds = bench.seconds(8);
  const busy = (p: string) => ({
    name: `Commit to consumer at 1,000/s, log relay, ${p}`,
    unit: 'ms',
    target: p === 'p99' ? { atMost: 0.5, of: 'debezium' } : undefined,
  });
  const underLoad = async (engine: string, topic: string, write: (seconds: number) => Promise<number>) => {
    const watcher = await watch(rig, topic);
    await watcher.during(() => write(seconds));
    const { p50, p99 } = await watcher.during(() => write(seconds));
    await watcher.stop();
    bench.record(busy('p50'), engine, p50);
    bench.record(busy('p99'), engine, p99);
  };

  if (rig.debezium) {
    if (!rig.warm) await debeziumRates(rig, bench.rows(1_000_000), 1000, 0);
    const db = await rig.postgres.database(PEER_TABLE);
    const insert = `insert into outboxevent (aggregatetype, aggregateid, type, payload) values (${STAMPED})`;
    const router = await eventRouter(rig, db);
    const running = await router.start('latency');
    await db.sql(insert);
    await underLoad('debezium', router.topic, (duration) => db.writeAtRate(insert, 1000, duration));
    await running.stop();
    await db.drop();
  }
  if (!bench.engines.includes('tailrace')) return;

  const { db, config, topic, drop } = await application(rig);
  await db.sql(EMIT);
  const running = startTailrace(bench, config('log'));
  await underLoad('tailrace', topic, (duration) => db.writeAtRate(EMIT, 1000, duration));
  await running.stop();
  await drop();
  await fromInside(rig, seconds);
  await fromOutside(rig, seconds);
}

async function fromInside(rig: Rig, seconds: number) {
  const { box, db, to, topic, drop } = await application(rig);
  await db.sql(EMIT);
  const relay = await box.relay({ to });
  const watcher = await watch(rig, topic);
  const write = async (meanGapMs: number, duration: number) => {
    let count = 0;
    for (const end = performance.now() + duration * 1000; performance.now() < end; count++) {
      await box.transaction((tx) => box.emit(tx, Stamped({ at: preciseNow(), note: NOTE })));
      await sleep(-Math.log(Math.random()) * meanGapMs);
    }
    return count;
  };
  await watcher.during(() => write(1, seconds / 4));
  const { p99 } = await watcher.during(() => write(20, seconds));
  rig.bench.record(
    { name: 'Emit to consumer at 50/s, poll relay in the application, p99', unit: 'ms', target: { atMost: 10 } },
    'tailrace',
    p99,
  );
  await Promise.all([watcher.stop(), relay.stop()]);
  await drop();
}

/** Events come rarely, so that most find the relay at its idle pace. */
async function fromOutside(rig: Rig, seconds: number) {
  const { bench, postgres } = rig;
  const { db, config, topic, drop } = await application(rig);
  await db.sql(`alter database ${db.name} set log_statement = 'all'`);
  await db.sql(EMIT);
  const running = startTailrace(bench, config('poll'));
  const watcher = await watch(rig, topic);
  const { p99 } = await watcher.during(() => db.writeAtRate(EMIT, 8, 2 * seconds));
  bench.record(
    { name: 'Commit to consumer at 8/s, poll relay outside, p99', unit: 'ms', target: { atMost: 120 } },
    'tailrace',
    p99,
  );
  await watcher.stop();

  const queries = () => postgres.log().match(/LOG: +(statement|execute)/g)!.length;
  const before = queries();
  await sleep(seconds * 1000);
  bench.record(
    { name: 'Idle poll relay', unit: 'queries/s', target: { atMost: 10 } },
    'tailrace',
    (queries() - before) / seconds,
  );
  await running.stop();
  await drop();
}

export async function oldSnapshot(rig: Rig) {
  const { bench } = rig;
  const seconds = bench.seconds(Number(process.env.OLD_SNAPSHOT_SECONDS ?? 300));
  const { db, config, topic, drop } = await application(rig);
  const holder = new pg.Client(db.url).on('error', () => {});
  await holder.connect();
  await holder.query('begin isolation level repeatable read; select count(*) from tailrace.outbox');
  await db.sql(EMIT);
  const running = startTailrace(bench, config('poll'));
  const watcher = await watch(rig, topic).finally(() => running.alive());
  const last = Math.ceil(seconds / 10);
  const title = `Under a snapshot of ${seconds} s`;
  const began = performance.now();
  // A little over the target, since pgbench only aims at its rate.
  const early = await watcher.during(() => db.writeAtRate(EMIT, 2100, seconds - last));
  const late = await watcher.during(() => db.writeAtRate(EMIT, 2100, last));
  const rate = (early.count + late.count) / ((performance.now() - began) / 1000);
  bench.record({ name: `${title}: delivered`, unit: 'events/s', target: { atLeast: 2000 } }, 'tailrace', rate);
  bench.record({ name: `${title}: p50 in the last tenth`, unit: 'ms' }, 'tailrace', late.p50);
  bench.record({ name: `${title}: p99 in the last tenth`, unit: 'ms' }, 'tailrace', late.p99);
  await holder.query('commit');
  await Promise.all([watcher.stop(), running.stop(), holder.end()]);

  const times = new Map<string, number>();
  await rig.kafka.scan(topic, (key, value) => {
    const { at } = JSON.parse(value);
    if (at <= (times.get(key) ?? 0)) throw new Error(`Key ${key} is out of order.`);
    times.set(key, at);
  });
  await drop();
}
