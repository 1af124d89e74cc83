// What being watched costs a backlog, and how soon a standby takes over.
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort } from '../src/app/demo/free-port.ts';
import { eventually } from '../test/support/eventually.ts';
import { uniqueName } from '../test/support/unique-name.ts';
import { arrivalRate } from './shared/arrival-rate.ts';
import type { Bench, Suite } from './shared/bench.ts';
import { benchKafka, PARTITIONS } from './shared/kafka.ts';
import { checkTopic } from './shared/orders-topic.ts';
import { insertOrders, loadOrders, OrdersChecksum, ordersSchema } from './shared/orders.ts';
import { benchPostgres, type BenchPostgres } from './shared/postgres.ts';
import { runTailraceOnce, startTailrace } from './shared/tailrace.ts';

const ENDINGS = [
  { signal: 'SIGTERM', title: 'SIGTERM', seconds: 5 },
  { signal: 'SIGKILL', title: 'a kill', seconds: 5 },
  { signal: 'SIGSTOP', title: 'a freeze', seconds: 30 },
] as const;

export default {
  scenarios: ['backlog', 'takeover'],
  engines: ['watched', 'unwatched'],
  async run(bench) {
    const postgres = await benchPostgres(bench);
    if (bench.scenarios.includes('backlog')) await backlog(bench, postgres);
    if (bench.scenarios.includes('takeover')) await takeover(bench, postgres);
  },
} satisfies Suite;

/** A scraper and the page, each asking every second. The browser is taken to be on another machine. */
async function watch(port: number, signal: AbortSignal) {
  const get = async (path: string) => (await fetch(`http://127.0.0.1:${port}/${path}`)).text();
  await eventually(() => get('health'));
  let tailed = 0;
  for (; !signal.aborted; await sleep(1000)) {
    await get('metrics');
    tailed = JSON.parse(await get('api/overview')).tail.length;
  }
  return tailed;
}

async function backlog(bench: Bench, postgres: BenchPostgres) {
  const kafka = await benchKafka(bench);
  const db = await postgres.database(ordersSchema());
  const rows = bench.rows(1_000_000);
  // The first turn warms the broker. Who goes first alternates, so that a drift falls on both.
  const rounds = Array.from({ length: bench.runs }, (_, run) => (run % 2 ? bench.engines.toReversed() : bench.engines));
  const turns = ['warm-up', ...rounds.flat()].map((engine) => ({
    engine,
    config: {
      name: uniqueName('backlog'),
      source: { url: db.url },
      sinks: { events: { type: 'kafka', brokers: kafka.brokers, partitions: PARTITIONS } },
    },
  }));
  for (const { config } of turns) await runTailraceOnce(bench, config);
  await loadOrders(db, rows, 100);
  const table = await OrdersChecksum.of(db);

  for (const [turn, { engine, config }] of turns.entries()) {
    const topic = `${config.name}.public.orders`;
    const port = engine === 'watched' && (await freePort());
    const run = startTailrace(bench, config, port ? ['run', '--listen', String(port)] : ['run']);
    const done = new AbortController();
    const watching = port && watch(port, done.signal);
    const rate = await arrivalRate(() => kafka.count(topic), rows, { alive: () => run.alive() });
    const { cpuSeconds } = run.usage();
    done.abort();
    if ((await watching) === 0 && !bench.quick) throw new Error('The live tail stayed empty.');
    await run.stop();
    // Each turn is counted, and each engine's last is also read back.
    if (turn >= turns.length - bench.engines.length) await checkTopic(kafka, topic, table);
    await kafka.deleteTopic(topic);
    if (engine === 'warm-up') continue;
    bench.record(
      { name: 'Backlog to Kafka', unit: 'rows/s', target: { atLeast: 0.95, of: 'unwatched' } },
      engine,
      rate,
    );
    bench.record({ name: 'Backlog to Kafka: CPU', unit: 'µs/row' }, engine, (cpuSeconds * 1e6) / rows);
  }
}

/** From the signal until a row that was committed after it is in the replica, and the standby is the one streaming. */
async function takeover(bench: Bench, postgres: BenchPostgres) {
  const [db, replica] = [await postgres.database(ordersSchema()), await postgres.database()];
  const config = {
    name: 'takeover',
    source: { url: db.url },
    sinks: { replica: { type: 'postgres', url: replica.url } },
  };
  const start = async (until: string) => {
    const run = startTailrace(bench, config, ['run', '--listen', '0']);
    await eventually(() => run.output().includes(until));
    return run;
  };
  const count = async (database: typeof db) => (await database.sql('select count(*) from orders'))[0].count;

  let owner = await start('Streaming.');
  for (const { signal, title, seconds } of ENDINGS.filter((ending) => !bench.quick || ending.seconds < 30)) {
    for (let run = 0; run < bench.runs; run++) {
      const standby = await start('Standing by.');
      // The standby tries twice a second, so the signal must fall anywhere in between.
      await sleep(Math.random() * 500);
      const signalledAt = performance.now();
      process.kill(owner.pid, signal);
      await db.sql(insertOrders(1));
      const expected = await count(db);
      while (!standby.output().includes('Streaming.') || (await count(replica)) !== expected) {
        standby.alive();
        await sleep(10);
      }
      const measure = { name: `Takeover after ${title}`, unit: 's', target: { atMost: seconds } };
      bench.record(measure, 'watched', (performance.now() - signalledAt) / 1000);
      if (signal === 'SIGSTOP') process.kill(owner.pid, 'SIGKILL');
      owner = standby;
    }
  }
  await startTailrace(bench, config, ['verify']).finished();
  await owner.stop();
}
