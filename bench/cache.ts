// PostgreSQL to Redis: a backlog against the Kafka sink's, and the time from a commit to its key's deletion.
import { createClient } from '@redis/client';
import { startRedis } from '../test/servers/redis.ts';
import { eventually } from '../test/support/eventually.ts';
import { uniqueName } from '../test/support/unique-name.ts';
import { INSERTS, MIXED, type Backlog } from './search/backlogs.ts';
import { arrivalRate } from './shared/arrival-rate.ts';
import type { Bench, Suite } from './shared/bench.ts';
import { benchKafka, PARTITIONS, type BenchKafka } from './shared/kafka.ts';
import { Latencies, preciseNow } from './shared/latency.ts';
import { insertOrders, ordersSchema } from './shared/orders.ts';
import { benchPostgres, type BenchDatabase, type BenchPostgres } from './shared/postgres.ts';
import { runTailraceOnce, startTailrace } from './shared/tailrace.ts';

const ROWS = 600_000;
const COMMITS_PER_SECOND = 1000;
const WINDOW_SECONDS = 10;

type Redis = Awaited<ReturnType<typeof benchRedis>>;

export default {
  scenarios: ['inserts', 'mixed', 'latency'],
  engines: ['cache', 'kafka'],
  async run(bench) {
    const [postgres, redis] = await Promise.all([benchPostgres(bench), benchRedis(bench)]);
    let kafka: BenchKafka | undefined;
    for (const scenario of bench.scenarios) {
      if (scenario === 'latency') {
        await latency(bench, postgres, redis);
        continue;
      }
      if (bench.engines.includes('kafka')) kafka ??= await benchKafka(bench);
      await throughput(bench, postgres, redis, kafka, scenario === 'inserts' ? INSERTS : MIXED);
    }
  },
} satisfies Suite;

async function benchRedis(bench: Bench) {
  const { url } = await bench.own(startRedis());
  const client = await createClient({ url }).connect();
  bench.defer(() => client.destroy());
  /** Caches orders 1 to `count`. */
  async function fill(count: number) {
    for (let first = 1; first <= count; first += 10_000) {
      const last = Math.min(count, first + 9999);
      await client.eval(`for id = ${first}, ${last} do redis.call('SET', 'order:' .. id, 'cached') end`);
    }
  }
  const cached = async () => (await client.keys('order:*')).length;
  return { sink: { type: 'redis', url, keys: { orders: ['order:{id}'] } }, client, fill, cached };
}

const configOf = (db: BenchDatabase, sink: object) => ({
  name: uniqueName('bench'),
  source: { url: db.url, tables: ['orders'] },
  sinks: { out: sink },
});

async function throughput(
  bench: Bench,
  postgres: BenchPostgres,
  redis: Redis,
  kafka: BenchKafka | undefined,
  backlog: Backlog,
) {
  const rows = bench.rows(ROWS);
  const db = await postgres.database(ordersSchema());
  const toKafka = { type: 'kafka', brokers: kafka?.brokers, partitions: PARTITIONS };
  // An unmeasured turn first warms the broker up.
  const turns = [...(kafka ? ['kafka'] : []), ...Array.from({ length: bench.runs }, () => bench.engines).flat()].map(
    (engine, at) => ({
      engine,
      measured: !kafka || at > 0,
      config: configOf(db, engine === 'cache' ? redis.sink : toKafka),
    }),
  );
  await backlog.before(db, rows);
  for (const { config } of turns) await runTailraceOnce(bench, config);
  await backlog.write(db, rows);

  for (const { engine, measured, config } of turns) {
    const topic = `${config.name}.public.orders`;
    if (engine === 'cache') await redis.fill(rows);
    const count = () => (engine === 'cache' ? redis.client.dbSize().then((size) => -size) : kafka!.count(topic));
    const before = await count();
    // A delete is two records on a topic.
    const total = engine === 'cache' ? rows : rows * (1 + backlog.deleted);
    const running = startTailrace(bench, config);
    const rate = await arrivalRate(async () => (await count()) - before, total, running);
    const { cpuSeconds } = running.usage();
    await running.stop();
    if (engine === 'kafka') await kafka!.deleteTopic(topic);
    else if ((await redis.cached()) > 0) throw new Error('Some keys were not deleted.');
    if (!measured) continue;
    bench.record(
      { name: backlog.title, unit: 'rows/s', target: { atLeast: 1, of: 'kafka' } },
      engine,
      (rate * rows) / total,
    );
    bench.record({ name: `${backlog.title}: CPU`, unit: 'µs/row' }, engine, (cpuSeconds * 1e6) / rows);
  }
  await db.drop();
}

/** From the insert, by the database's clock, to a subscriber that has heard of the key's deletion. */
async function latency(bench: Bench, postgres: BenchPostgres, redis: Redis) {
  const seconds = bench.seconds(WINDOW_SECONDS);
  const db = await postgres.database(ordersSchema());
  const config = configOf(db, redis.sink);
  await runTailraceOnce(bench, config);
  await redis.fill(2 * COMMITS_PER_SECOND * seconds * (bench.runs + 1));
  await redis.client.configSet('notify-keyspace-events', 'Eg');
  const subscriber = await redis.client.duplicate().connect();
  bench.defer(() => subscriber.destroy());
  const deletedAt = new Map<string, number>();
  await subscriber.subscribe('__keyevent@0__:del', (key) => void deletedAt.set(key, preciseNow()));
  const running = startTailrace(bench, config);
  await db.sql(insertOrders(1));
  await eventually(() => deletedAt.size === 1);

  // The first window warms up.
  for (let run = 0; run <= bench.runs; run++) {
    const before = deletedAt.size;
    const commits = await db.writeAtRate(insertOrders(1), COMMITS_PER_SECOND, seconds);
    if (!bench.quick && commits < 0.95 * COMMITS_PER_SECOND * seconds) throw new Error('The writer fell behind.');
    await eventually(() => deletedAt.size === before + commits);
    const latencies = new Latencies();
    const written = 'select id, extract(epoch from created_at)::float8 * 1000 as at from orders where id > $1';
    for (const { id, at } of await db.sql(written, [before])) latencies.add(at, deletedAt.get(`order:${id}`));
    const { p50, p99 } = latencies.take();
    if (run === 0) continue;
    bench.record({ name: 'Commit to deleted key at 1,000/s: p50', unit: 'ms' }, 'cache', p50);
    bench.record({ name: 'Commit to deleted key at 1,000/s: p99', unit: 'ms', target: { below: 5 } }, 'cache', p99);
  }
  await running.stop();
}
