// Inputs far larger than usual, each at a tenth of its size and in full: memory must stay flat, and time grow in step.
import { runToEnd } from './replica/run-to-end.ts';
import type { Bench, Suite } from './shared/bench.ts';
import { benchKafka, type BenchKafka } from './shared/kafka.ts';
import { benchPostgres, type BenchDatabase, type BenchPostgres } from './shared/postgres.ts';
import { startTailrace } from './shared/tailrace.ts';
import { uniqueName } from '../test/support/unique-name.ts';

interface Shape {
  title: string;
  size: number;
  /** The memory allowed on top of 300 MB, for a few copies of the largest row. */
  extraMegabytes?: number;
  tables: (size: number) => string[];
  columns: (size: number) => string;
  /** The select list that fills a table, and how many rows it gets. */
  values: (size: number) => string;
  rows: (size: number) => number;
}

const series = (count: number, each: (n: number) => string) => Array.from({ length: count }, (_, n) => each(n));
const one = { tables: () => ['t'], columns: () => 'note text', values: () => 'md5(n::text)' };

const SHAPES: Record<string, Shape> = {
  transaction: { ...one, title: 'Rows in one transaction', size: 10_000_000, rows: (size) => size },
  value: {
    ...one,
    title: 'Bytes in one value',
    size: 100_000_000,
    extraMegabytes: 500,
    values: (size) => `repeat(md5(n::text), ${Math.floor(size / 32)})`,
    rows: () => 1,
  },
  tables: { ...one, title: 'Tables', size: 2000, tables: (size) => series(size, (n) => `t${n}`), rows: () => 10 },
  columns: {
    ...one,
    title: 'Columns',
    size: 1000,
    columns: (size) => series(size - 1, (n) => `c${n} int`).join(),
    values: (size) => series(size - 1, (n) => `n + ${n}`).join(),
    rows: () => 20_000,
  },
};

const STALL_SECONDS = 600;
const STALL_COMMITS_PER_SECOND = 100;

export default {
  scenarios: [...Object.keys(SHAPES), 'stall'],
  engines: ['replica', 'kafka'],
  async run(bench) {
    const postgres = await benchPostgres(bench, { max_locks_per_transaction: 512 });
    const kafka = bench.engines.includes('kafka') ? await benchKafka(bench) : undefined;
    for (const scenario of bench.scenarios) {
      const shape = SHAPES[scenario];
      if (!shape) await stall(bench, postgres);
      else for (const share of [0.1, 1]) await deliver(bench, postgres, kafka, shape, bench.rows(shape.size) * share);
    }
  },
} satisfies Suite;

async function deliver(
  bench: Bench,
  postgres: BenchPostgres,
  kafka: BenchKafka | undefined,
  shape: Shape,
  size: number,
) {
  const tables = shape.tables(size);
  const [db, replica] = [await postgres.database(), await postgres.database()];
  for (const table of tables) await db.sql(`create table ${table} (id int primary key, ${shape.columns(size)})`);
  const topic_config = { 'max.message.bytes': 2 * (shape.extraMegabytes ? size : 1e6) };
  const sinks = {
    replica: { type: 'postgres', url: replica.url },
    kafka: { type: 'kafka', brokers: kafka?.brokers, topic_config, ...(tables.length > 1 && { partitions: 1 }) },
  };
  const name = uniqueName('size');
  const configs = bench.engines.map((engine) => ({
    name,
    source: { url: db.url },
    sinks: { [engine]: sinks[engine as 'kafka'] },
  }));
  const title = `${shape.title}: ${size.toLocaleString('en')}`;
  const memory = { name: `${title}: peak memory`, unit: 'MB', target: { atMost: 300 + (shape.extraMegabytes ?? 0) } };

  for (const [at, config] of configs.entries()) {
    const { seconds } = await runToEnd(bench, config, ['run', '--once']);
    if (tables.length > 1) bench.record({ name: `${title}: set-up`, unit: 's' }, bench.engines[at]!, seconds);
  }
  const rows = shape.rows(size);
  for (const table of tables)
    await db.sql(`insert into ${table} select n, ${shape.values(size)} from generate_series(1, ${rows}) n`);
  for (const [at, config] of configs.entries()) {
    const engine = bench.engines[at]!;
    const { seconds, peakMegabytes } = await runToEnd(bench, config, ['run', '--once']);
    if (engine === 'replica') await assertEqual(db, replica, tables);
    else await assertCount(kafka!, `${name}.public.${tables.at(-1)}`, rows, tables.length > 1);
    bench.record({ name: title, unit: 's' }, engine, seconds);
    bench.record(memory, engine, peakMegabytes);
  }
  await Promise.all([db.drop(), replica.drop()]);
}

/** The replica's table is locked while the source is written to, and is then let go. */
async function stall(bench: Bench, postgres: BenchPostgres) {
  if (!bench.engines.includes('replica')) return;
  const db = await postgres.database('create table t (id serial primary key, note text)');
  const replica = await postgres.database();
  const config = {
    name: uniqueName('size'),
    source: { url: db.url },
    sinks: { replica: { type: 'postgres', url: replica.url } },
  };
  await runToEnd(bench, config, ['run', '--once']);
  const running = startTailrace(bench, config);
  await runToEnd(bench, config, ['wait']);

  const seconds = bench.seconds(STALL_SECONDS);
  await replica.sql('begin; lock table t');
  await db.writeAtRate(
    `insert into t (note) select repeat(md5(n::text), 10) from generate_series(1, 20) n`,
    STALL_COMMITS_PER_SECOND,
    seconds,
  );
  await replica.sql('commit');
  await runToEnd(bench, config, ['wait']);
  const memory = { name: `A sink stalled for ${seconds} s: peak memory`, unit: 'MB', target: { atMost: 300 } };
  bench.record(memory, 'replica', running.usage().peakMegabytes);
  await running.stop();
  await assertEqual(db, replica, ['t']);
}

async function assertEqual(db: BenchDatabase, replica: BenchDatabase, tables: string[]) {
  for (const table of tables) {
    const digest = `select count(*), sum(hashtext(t::text)) from ${table} t`;
    const [ours, theirs] = await Promise.all([db, replica].map(async (side) => JSON.stringify(await side.sql(digest))));
    if (ours !== theirs) throw new Error(`Table ${table} differs: ${ours} and ${theirs}.`);
  }
}

async function assertCount(kafka: BenchKafka, topic: string, rows: number, scan: boolean) {
  let arrived = scan ? 0 : await kafka.count(topic);
  if (scan) await kafka.scan(topic, () => arrived++);
  if (arrived !== rows) throw new Error(`${arrived} of ${rows} rows arrived in ${topic}.`);
}
