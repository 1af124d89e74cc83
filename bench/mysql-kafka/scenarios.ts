import { eventually } from '../../test/support/eventually.ts';
import { uniqueName } from '../../test/support/unique-name.ts';
import { arrivalRate } from '../shared/arrival-rate.ts';
import type { Bench } from '../shared/bench.ts';
import type { BenchKafka } from '../shared/kafka.ts';
import { Latencies, preciseTime } from '../shared/latency.ts';
import { OrdersChecksum } from '../shared/orders.ts';
import { meter } from '../shared/usage.ts';
import { type Engine, type Job, topicOf } from './engines.ts';
import { type BenchMysql, comparable } from './orders.ts';

interface Rig {
  bench: Bench;
  mysql: BenchMysql;
  kafka: BenchKafka;
  engines: Engine[];
}

export interface Workload {
  title: string;
  rows: number;
  /** The rows in each transaction of a backlog. Without it, the rows are there before the engine: a first copy. */
  perTransaction?: 1 | 100;
}

const COMMITS_PER_SECOND = 1000;
const WINDOW_SECONDS = 10;

/** Loads the rows once, then has each engine in turn deliver all of them. */
export async function throughput({ bench, mysql, kafka, engines }: Rig, workload: Workload, runs = bench.runs) {
  const { title, perTransaction } = workload;
  const [db, copy] = [await mysql.orders(), perTransaction === undefined];
  const turn = (engine: Engine, measured: boolean) => ({
    engine,
    measured,
    job: { name: uniqueName('run'), db, copy },
  });
  const turns = engines.flatMap((engine) => Array.from({ length: engine.warmUps }, () => turn(engine, false)));
  // The engines alternate, so that a slow spell of the machine falls on all of them.
  for (let run = 0; run < runs; run++) turns.push(...engines.map((engine) => turn(engine, true)));
  if (!copy) for (const { engine, job } of turns) await engine.mark(job);
  await db.load(bench.rows(workload.rows), perTransaction ?? 100);
  const table = await db.checksum();

  const rate = { name: title, unit: 'rows/s', target: { atLeast: 3, of: 'debezium' } };
  const cpu = { name: `${title}: CPU`, unit: 'µs/row', target: { atMost: 0.25, of: 'debezium' } };
  const memory = { name: `${title}: peak memory`, unit: 'MB', target: { atMost: 200 } };
  for (const { engine, job, measured } of turns) {
    const running = await engine.start(job);
    const speed = await arrivalRate(() => kafka.count(topicOf(job)), table.rows, { alive: () => running.alive() });
    const usage = running.usage();
    await running.stop();
    if (measured) {
      await checkTopic(kafka, job, table);
      bench.record(rate, engine.name, speed);
      bench.record(cpu, engine.name, (usage.cpuSeconds * 1e6) / table.rows);
      bench.record(memory, engine.name, usage.peakMegabytes);
    }
    await kafka.deleteTopic(topicOf(job));
  }
  // Once warm, an engine needs one run to learn a new kind of work.
  for (const engine of engines) engine.warmUps = Math.min(engine.warmUps, 1);
  await db.drop();
}

/** From the insert, by the database's clock, to a consumer that has fetched its record. */
export async function latency({ bench, mysql, kafka }: Rig, engine: Engine) {
  const job: Job = { name: uniqueName('latency'), db: await mysql.orders(), copy: false, goal: 'latency' };
  await engine.mark(job);
  const running = await engine.start(job);
  await job.db.load(1, 1);
  await arrivalRate(() => kafka.count(topicOf(job)), 1, { alive: () => running.alive() });

  const latencies = new Latencies();
  const done = new AbortController();
  let [written, arrived] = [1, 0];
  const following = kafka.follow(topicOf(job), done.signal, (value, arrivedAt) => {
    latencies.add(preciseTime(JSON.parse(value).after.created_at), arrivedAt);
    arrived++;
  });
  const window = async () => {
    const usage = meter(running.pid);
    const [seconds, startedAt] = [bench.seconds(WINDOW_SECONDS), performance.now()];
    const commits = Math.round(COMMITS_PER_SECOND * seconds);
    await job.db.writeAtRate(COMMITS_PER_SECOND, commits);
    const { percentOfCore } = usage();
    if (!bench.quick && performance.now() - startedAt > 1100 * seconds) throw new Error('The writer fell behind.');
    written += commits;
    await Promise.race([following, eventually(() => arrived >= written)]);
    return { ...latencies.take(), percentOfCore };
  };
  try {
    await window(); // warms up every engine alike, and the broker and consumer too
    for (let run = 0; run < bench.runs; run++) {
      const { p50, p99, percentOfCore } = await window();
      const name = 'Commit to consumer at 1,000/s';
      bench.record({ name: `${name}: p50`, unit: 'ms' }, engine.name, p50);
      bench.record({ name: `${name}: p99`, unit: 'ms', target: { atMost: 0.5, of: 'debezium' } }, engine.name, p99);
      bench.record({ name: `${name}: CPU`, unit: '% of a core' }, engine.name, percentOfCore);
    }
  } finally {
    done.abort();
    await following;
  }
  await running.stop();
  await checkTopic(kafka, job, await job.db.checksum());
  await job.db.drop();
}

/** Throws unless the job's topic holds each row of the table once, under its key, with every value right. */
async function checkTopic(kafka: BenchKafka, job: Job, table: OrdersChecksum) {
  const arrived = new OrdersChecksum();
  await kafka.scan(topicOf(job), (key, value) => {
    const { op, after } = JSON.parse(value);
    if (op !== (job.copy ? 'r' : 'c') || JSON.parse(key).id !== after.id)
      throw new Error(`Unexpected: ${key} ${value}`);
    arrived.add(comparable(after));
  });
  arrived.assertEqual(table);
}
