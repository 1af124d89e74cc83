import { randomUUID } from 'node:crypto';
import type pg from 'pg';
import { arrivalRate } from '../shared/arrival-rate.ts';
import { runTailraceOnce } from '../shared/tailrace.ts';
import { loadEvents } from './backlog.ts';
import { withCpuSplit } from './cpu-split.ts';
import { application, CONNECTIONS, keysLabel, orderOf, OrderPlaced, PEER_TABLE, rateOf, type Rig } from './rig.ts';

const BATCH = 100;

async function plainTransaction(pool: pg.Pool, work: (client: pg.PoolClient) => Promise<unknown>) {
  const client = await pool.connect();
  await client.query('begin');
  await work(client);
  await client.query('commit');
  client.release();
}

/** Each transaction writes its order's row, so with one key both kinds take turns. */
export async function emit(rig: Rig, keys: number) {
  const { bench } = rig;
  const total = bench.rows(10_000);
  const { db, pool, box, drop } = await application(
    rig,
    `create table orders (id int primary key, n int, note text); ${PEER_TABLE}`,
  );
  const tell = {
    tailrace: (client: pg.PoolClient, order: ReturnType<typeof orderOf>) => box.emit(client, OrderPlaced(order)),
    plain: (client: pg.PoolClient, order: ReturnType<typeof orderOf>) =>
      client.query('insert into outboxevent values ($1, $2, $3, $4, $5)', [
        randomUUID(),
        'order',
        order.key,
        'order.placed',
        JSON.stringify(order),
      ]),
  };
  const measure = { name: `Emit, ${keysLabel(keys)}`, unit: 'commits/s', target: { atLeast: 0.8, of: 'plain' } };
  // The first run warms up.
  for (let run = 0; run <= bench.runs; run++) {
    for (const [engine, table] of [
      ['plain', 'outboxevent'],
      ['tailrace', 'tailrace.outbox'],
    ] as const) {
      if (!bench.engines.includes(engine)) continue;
      await db.sql(`truncate orders, ${table}, tailrace.outbox_keys`);
      const commitAll = () =>
        rateOf(total, (index) =>
          plainTransaction(pool, async (client) => {
            const order = orderOf(index, keys);
            await client.query(
              'insert into orders values ($1, 1, $2) on conflict (id) do update set n = orders.n + 1',
              [order.key, order.note],
            );
            await tell[engine](client, order);
          }),
        );
      const rate = await withCpuSplit(rig, `${engine} emit`, total, commitAll);
      if ((await db.sql(`select count(*)::int from ${table}`))[0].count !== total)
        throw new Error('Events are missing.');
      if (run > 0) bench.record(measure, engine, rate);
    }
  }
  await drop();
}

const countersOf = (keys: number) => `create table counters (key int primary key, n int) with (fillfactor = 50);
  insert into counters select i, 0 from generate_series(0, ${keys - 1}) i`;
/** Counts only what comes in order, so the sum checks both. */
const COUNT = 'update counters set n = $2 where key = $1 and n = $2 - 1';

async function checkCounters(db: { sql(text: string): Promise<{ sum: number }[]> }, total: number) {
  const [{ sum }] = (await db.sql('select sum(n)::int from counters')) as [{ sum: number }];
  if (sum !== total) throw new Error(`${sum} of ${total} events took effect in order.`);
}

/** Gives each connection its own keys' events, and returns how many a second they got through. */
function inShares(
  rig: Rig,
  name: string,
  keys: number,
  total: number,
  work: (orders: ReturnType<typeof orderOf>[]) => Promise<void>,
) {
  const orders = Array.from({ length: total }, (_, index) => orderOf(index, keys));
  const shares = Array.from({ length: CONNECTIONS }, (_, share) =>
    orders.filter(({ key }) => key % CONNECTIONS === share),
  );
  return withCpuSplit(rig, name, total, async () => {
    const began = performance.now();
    await Promise.all(shares.map(work));
    return total / ((performance.now() - began) / 1000);
  });
}

/** It gets its events from memory, where ours come from Kafka and are validated. */
export async function plainInbox(rig: Rig, keys: number, total: number) {
  const { db, pool, drop } = await application(
    rig,
    `${countersOf(keys)}; create table inbox (consumer text, id uuid, at timestamptz default now(), primary key (consumer, id))`,
  );
  const rate = await inShares(rig, 'plain inbox', keys, total, async (orders) => {
    for (const { key, n } of orders) {
      await plainTransaction(pool, async (client) => {
        const { rowCount } = await client.query('insert into inbox values ($1, $2) on conflict do nothing', [
          'billing',
          randomUUID(),
        ]);
        if (rowCount) await client.query(COUNT, [key, n]);
      });
    }
  });
  await checkCounters(db, total);
  await drop();
  return rate;
}

async function ourInbox(rig: Rig, keys: number, total: number, batch: number) {
  const { db, box, name, to, config, drop } = await application(rig, countersOf(keys));
  await loadEvents(db, total, keys);
  await runTailraceOnce(rig.bench, config('poll'));
  let handled = 0;
  const consumer = box.consumer(name, { batch }).on(OrderPlaced, async ({ key, n }, { tx }) => {
    await tx.query(COUNT, [key, n]);
    handled++;
  });
  const running = await consumer.start(to);
  const rate = await withCpuSplit(rig, `inbox with batch ${batch}`, total, () =>
    arrivalRate(() => Promise.resolve(handled), total),
  );
  await running.stop();
  await checkCounters(db, total);
  await drop();
  return rate;
}

/** The most that batches could give: the handler's statements alone, a hundred to a transaction, with no inbox. */
async function handlersAlone(rig: Rig, keys: number, total: number) {
  const { db, pool, drop } = await application(rig, countersOf(keys));
  const rate = await inShares(rig, 'handlers alone', keys, total, async (orders) => {
    for (let at = 0; at < orders.length; at += BATCH) {
      await plainTransaction(pool, async (client) => {
        for (const { key, n } of orders.slice(at, at + BATCH)) await client.query(COUNT, [key, n]);
      });
    }
  });
  await checkCounters(db, total);
  await drop();
  return rate;
}

export async function inbox(rig: Rig, keys: number) {
  const { bench } = rig;
  const total = bench.rows(15_000);
  const measure = (batch: number) => ({
    name: `Inbox, ${keysLabel(keys)}${batch > 1 ? `, batch: ${batch}` : ''}`,
    unit: 'events/s',
    target: { atLeast: batch > 1 ? 3 : 1, of: 'plain' },
  });
  // The first run warms up.
  for (let run = 0; run <= bench.runs; run++) {
    const plain = bench.engines.includes('plain') && (await plainInbox(rig, keys, total));
    for (const batch of [1, BATCH]) {
      const ours =
        bench.engines.includes('tailrace') && (await ourInbox(rig, keys, batch > 1 ? 2 * total : total, batch));
      if (run > 0 && plain) bench.record(measure(batch), 'plain', plain);
      if (run > 0 && ours) bench.record(measure(batch), 'tailrace', ours);
    }
    if (run === 0 || !plain) continue;
    const ceiling = { name: `Handlers alone, ${keysLabel(keys)}, ${BATCH} to a transaction`, unit: 'events/s' };
    bench.record(ceiling, 'plain', await handlersAlone(rig, keys, 2 * total));
  }
}
