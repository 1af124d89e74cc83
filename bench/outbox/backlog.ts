import { arrivalRate } from '../shared/arrival-rate.ts';
import type { BenchDatabase } from '../shared/postgres.ts';
import { runTailraceOnce, startTailrace } from '../shared/tailrace.ts';
import { application, checkOrder, eventRouter, keysLabel, NOTE, PEER_TABLE, type Rig } from './rig.ts';

const WARM_UP_ROWS = 2_000_000;
const OUR_COLUMNS = 'tailrace.outbox (aggregate_type, aggregate_id, event_type, payload)';

/** A hundred events to a transaction. */
export function loadEvents(db: BenchDatabase, rows: number, keys: number, into = OUR_COLUMNS) {
  return db.sql(`do $$ begin for start in 0 .. ${rows - 1} by 100 loop
    insert into ${into} select 'order', i % ${keys}, 'order.placed',
      '{"key":' || i % ${keys} || ',"n":' || 1 + i / ${keys} || ',"amount":"129.90","status":"placed","note":"${NOTE}"}'
    from generate_series(start, start + 99) i;
    commit;
  end loop; end $$`);
}

export async function backlog(rig: Rig, keys: number) {
  const { bench } = rig;
  const rows = bench.rows(1_000_000);
  const measure = (relay: string) => ({
    name: `Backlog, ${relay} relay, ${keysLabel(keys)}`,
    unit: 'events/s',
    target: { atLeast: relay === 'poll' ? 2 : 1.5, of: 'debezium' },
  });
  for (const rate of await debeziumRates(rig, rows, keys, bench.runs)) {
    for (const relay of ['poll', 'log']) bench.record(measure(relay), 'debezium', rate);
  }
  for (let run = 0; bench.engines.includes('tailrace') && run < bench.runs; run++) {
    for (const relay of ['poll', 'log'])
      bench.record(measure(relay), 'tailrace', await tailraceRate(rig, relay, rows, keys));
  }
}

async function tailraceRate(rig: Rig, relay: string, rows: number, keys: number) {
  const { bench, kafka } = rig;
  const { db, config, topic, drop } = await application(rig);
  await runTailraceOnce(bench, config(relay));
  await loadEvents(db, rows, keys);
  const running = startTailrace(bench, config(relay));
  // The last event counts only once its row is gone. Rows go in order.
  const count = async () => {
    const sent = await kafka.count(topic);
    return sent < rows ? sent : rows - (await db.sql('select from tailrace.outbox where seq = $1', [rows])).length;
  };
  const rate = await arrivalRate(count, rows, { alive: () => running.alive() });
  await running.stop();
  if ((await db.sql('select from tailrace.outbox limit 1')).length > 0) throw new Error('Rows are left in the outbox.');
  await checkOrder(rig, topic, rows);
  await kafka.deleteTopic(topic);
  await drop();
  return rate;
}

/** It deletes nothing, so all its runs read one backlog. The first of a suite only warm it up. */
export async function debeziumRates(rig: Rig, rows: number, keys: number, runs: number) {
  if (!rig.debezium) return [];
  const { bench, kafka } = rig;
  const warmUps = rig.warm || bench.quick ? 0 : Math.ceil(WARM_UP_ROWS / rows);
  rig.warm = true;
  const db = await rig.postgres.database(PEER_TABLE);
  const routers = [];
  for (let turn = 0; turn < warmUps + runs; turn++) routers.push(await eventRouter(rig, db));
  await loadEvents(db, rows, keys, 'outboxevent (aggregatetype, aggregateid, type, payload)');
  const rates = [];
  for (const [turn, { topic, start }] of routers.entries()) {
    const running = await start();
    const rate = await arrivalRate(() => kafka.count(topic), rows, { alive: () => running.alive() });
    await running.stop();
    if (turn >= warmUps) {
      await checkOrder(rig, topic, rows);
      rates.push(rate);
    }
    await kafka.deleteTopic(topic);
  }
  await db.drop();
  return rates;
}
