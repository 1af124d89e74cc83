// How long a new process takes to be of use, beside one that does nothing.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { uniqueName } from '../test/support/unique-name.ts';
import type { Bench, Suite } from './shared/bench.ts';
import { benchKafka, PARTITIONS } from './shared/kafka.ts';
import { insertOrders, ordersSchema } from './shared/orders.ts';
import { benchPostgres } from './shared/postgres.ts';
import { startTailrace } from './shared/tailrace.ts';

/** They are short and vary much, so each run takes this many samples. */
const SAMPLES = 5;
const ROWS = 100;

const importing = (entry: string) => ['--input-type=module', '--eval', `import '${entry}'`];
const PROGRAMS = {
  'Node alone': importing('node:os'),
  'tailrace --help': ['dist/bin/tailrace.js', '--help'],
  "import 'tailrace'": importing('tailrace'),
  "import 'tailrace/outbox'": importing('tailrace/outbox'),
};

export default {
  scenarios: ['load', 'first-row'],
  engines: ['tailrace'],
  async run(bench) {
    if (bench.scenarios.includes('load')) await load(bench);
    if (bench.scenarios.includes('first-row')) await firstRow(bench);
  },
} satisfies Suite;

async function load(bench: Bench) {
  for (let sample = 0; sample < bench.runs * SAMPLES; sample++) {
    for (const [name, args] of Object.entries(PROGRAMS)) {
      const start = performance.now();
      await promisify(execFile)(process.execPath, args, { cwd: join(import.meta.dirname, '..') });
      bench.record({ name, unit: 'ms' }, 'tailrace', performance.now() - start);
    }
  }
}

/** PostgreSQL to Kafka: the first start, which sets up and copies a small table, and a later one, which streams. */
async function firstRow(bench: Bench) {
  const [postgres, kafka] = await Promise.all([benchPostgres(bench), benchKafka(bench)]);
  // The first round warms the broker up.
  for (let sample = 0; sample <= bench.runs * SAMPLES; sample++) {
    const db = await postgres.database(ordersSchema());
    const sinks = { events: { type: 'kafka', brokers: kafka.brokers, partitions: PARTITIONS } };
    const config = { name: uniqueName('start'), source: { url: db.url }, sinks };
    const count = () => kafka.count(`${config.name}.public.orders`);
    for (const name of ['First run, to its first row', 'Later run, to its first row']) {
      await db.sql(insertOrders(ROWS));
      const [before, start] = [await count(), performance.now()];
      const running = startTailrace(bench, config);
      for (; (await count()) === before; await sleep(5)) running.alive();
      const [ms, { cpuSeconds }] = [performance.now() - start, running.usage()];
      await startTailrace(bench, config, ['wait']).finished();
      await running.stop();
      if ((await count()) !== before + ROWS) throw new Error('The rows did not arrive once each.');
      if (sample === 0) continue;
      bench.record({ name, unit: 'ms' }, 'tailrace', ms);
      bench.record({ name: `${name}: CPU`, unit: 'ms' }, 'tailrace', cpuSeconds * 1000);
    }
    await db.sql('select pg_drop_replication_slot(slot_name) from pg_replication_slots where not active');
  }
}
