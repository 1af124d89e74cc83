import { eventually } from '../../test/support/eventually.ts';
import { uniqueName } from '../../test/support/unique-name.ts';
import { arrivalRate } from '../shared/arrival-rate.ts';
import { meterTurn } from '../shared/cpu-split.ts';
import { loadOrders, ordersSchema } from '../shared/orders.ts';
import type { BenchDatabase } from '../shared/postgres.ts';
import { runTailraceOnce, startTailrace } from '../shared/tailrace.ts';
import { assertEqual, replicaConfig, type Rig } from './rig.ts';

interface Workload {
  title: string;
  per: 'row' | 'commit';
  size: number;
  /** The target, as a multiple of the subscription's rate. */
  times: number;
  schema: string;
  /** The rows that are there before the backlog. */
  seed: string;
  load(db: BenchDatabase, size: number): Promise<unknown>;
  /** How much of the backlog a replica has. */
  progress: string;
}

export const INSERTS: Workload = {
  title: 'Inserts, 100 rows a commit',
  per: 'row',
  size: 1_000_000,
  times: 1,
  schema: ordersSchema(),
  seed: 'select',
  load: (db, rows) => loadOrders(db, rows, 100),
  progress: 'select max(id) as done from orders',
};

/** The tables and the transaction of pgbench's default script, at scale 2. The history has a key, to count by. */
export const PGBENCH: Workload = {
  title: `pgbench's update mix`,
  per: 'commit',
  size: 100_000,
  times: 2,
  schema: `
    create table branches (bid int primary key, bbalance int, filler char(88));
    create table tellers (tid int primary key, bid int, tbalance int, filler char(84));
    create table accounts (aid int primary key, bid int, abalance int, filler char(84));
    create table history (hid int primary key, tid int, bid int, aid int, delta int, mtime timestamp, filler char(22))`,
  seed: `
    insert into branches select n, 0 from generate_series(1, 2) n;
    insert into tellers select n, (n - 1) / 10 + 1, 0 from generate_series(1, 20) n;
    insert into accounts select n, (n - 1) / 100000 + 1, 0, '' from generate_series(1, 200000) n`,
  load: (db, commits) =>
    db.sql(`
      do $$ declare a int; t int; b int; d int; begin for n in 1..${commits} loop
        select random(1, 200000), random(1, 20), random(1, 2), random(-5000, 5000) into a, t, b, d;
        update accounts set abalance = abalance + d where aid = a;
        update tellers set tbalance = tbalance + d where tid = t;
        update branches set bbalance = bbalance + d where bid = b;
        insert into history values (n, t, b, a, d, clock_timestamp());
        commit;
      end loop; end $$`),
  progress: 'select max(hid) as done from history',
};

/** Brings one replica for each turn up to date, loads the backlog once, and has the engines drain it by turns. */
export async function drain(rig: Rig, workload: Workload) {
  const { bench } = rig;
  const { title, per, times } = workload;
  const size = bench.rows(workload.size);
  const source = await rig.source.database(`${workload.schema}; ${workload.seed}`);
  await source.sql('create publication everything for tables in schema public');

  const rateAt = (target: BenchDatabase, alive?: () => void) =>
    arrivalRate(async () => Number((await target.sql(workload.progress))[0].done), size, { alive });
  const rate = { name: title, unit: `${per}s/s`, target: { atLeast: times, of: 'subscription' } };

  const servers = { source: rig.source, target: rig.target };

  const tailrace = async () => {
    const target = await rig.target.database();
    const config = replicaConfig(source, target);
    await runTailraceOnce(bench, config);
    return async () => {
      const endTurn = meterTurn(servers);
      const running = startTailrace(bench, config);
      const perSecond = await rateAt(target, () => running.alive());
      const usage = running.usage();
      const cpu = endTurn(usage);
      await running.stop();
      await assertEqual(source, target);
      bench.record(rate, 'tailrace', perSecond);
      cpu.record(bench, title, 'tailrace', size, per);
      bench.record(
        { name: `${title}: peak memory`, unit: 'MB', target: { atMost: 200 } },
        'tailrace',
        usage.peakMegabytes,
      );
      await target.drop();
    };
  };

  const subscription = async () => {
    const target = await rig.target.database(`${workload.schema}; ${workload.seed}`);
    const name = uniqueName('subscription');
    await target.sql(`create subscription ${name} connection '${source.url}' publication everything
                      with (copy_data = false, enabled = false)`);
    return async () => {
      const endTurn = meterTurn(servers);
      await target.sql(`alter subscription ${name} enable`);
      const perSecond = await rateAt(target);
      const cpu = endTurn();
      await eventually(() => target.sql(`drop subscription ${name}`));
      await assertEqual(source, target);
      bench.record(rate, 'subscription', perSecond);
      cpu.record(bench, title, 'subscription', size, per);
      await target.drop();
    };
  };

  const turns = [];
  for (let run = 0; run < bench.runs; run++) {
    for (const engine of bench.engines) turns.push(await (engine === 'tailrace' ? tailrace : subscription)());
  }
  await workload.load(source, size);
  for (const turn of turns) await turn();
  await source.drop();
}
