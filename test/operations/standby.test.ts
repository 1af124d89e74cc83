import { expect } from 'vitest';
import {
  eventually,
  faultyProxy,
  mysqlDatabase,
  postgresDatabase,
  startTailrace,
  tailrace,
  uniqueName,
} from '../support/index.ts';
import { replicaScene, sideBySide, startListening, statusOf } from './scene.ts';

async function ownerAndStandby(config: object, ownerConfig = config) {
  const owner = await startListening(ownerConfig);
  await owner.printed('Streaming.');
  const standby = await startListening(config);
  await standby.printed('Standing by.');
  return { owner, standby };
}

async function expectEqual(config: object) {
  expect(await tailrace(['verify'], config)).toMatchObject({ code: 0, stdout: expect.stringContaining('equal') });
}

sideBySide({
  async 'a standby is ready, takes over after a kill, and hands over at SIGTERM'() {
    const { config, source, replica, order, arrived } = await replicaScene();
    const { owner, standby } = await ownerAndStandby(config);
    expect([await standby.code('ready'), await standby.code('health')]).toEqual([200, 200]);
    await owner.kill();
    await order('after the kill');
    await arrived('after the kill');

    const next = await startListening(config);
    await next.printed('Standing by.');
    await source.sql(`insert into orders (note) select 'rush' from generate_series(1, 20000)`);
    expect((await standby.stop()).code).toBe(0);
    await eventually(async () => (await replica.value('select count(*) from orders')) === '20002');
    await expectEqual(config);
    expect((await next.stop()).code).toBe(0);
  },

  async 'SIGTERM drains: the checkpoint holds all that was delivered, so nothing is sent twice'() {
    const { config, source, replica } = await replicaScene();
    const run = startTailrace(['run'], config);
    await run.printed('Copied');
    await replica.sql(`create table writes (id bigint);
      create function note() returns trigger language plpgsql as 'begin insert into public.writes values (new.id); return null; end';
      create trigger note after insert or update on orders for each row execute function note();
      alter table orders enable always trigger note`);
    const rush = source.sql(`do $$ begin for i in 1..200 loop
      insert into orders (note) select 'rush' from generate_series(1, 50); commit; end loop; end $$`);
    await eventually(async () => (await replica.value('select count(*) from writes')) !== '0');
    expect((await run.stop()).code).toBe(0);
    await rush;
    expect((await tailrace(['run', '--once'], config)).code).toBe(0);
    expect(await replica.sql('select count(*) as all, count(distinct id) as own from writes')).toEqual([
      { all: '10000', own: '10000' },
    ]);
  },

  async 'a frozen owner is replaced, and once woken cannot put back the stale rows that it holds'() {
    const { config, source, replica, arrived } = await replicaScene();
    const proxy = await faultyProxy(replica.url);
    const { owner, standby } = await ownerAndStandby(config, {
      ...config,
      sinks: { replica: { type: 'postgres', url: proxy.url } },
    });
    await arrived('first');
    proxy.stall();
    await source.sql(`update orders set note = 'stale'`);
    const written = await source.value('select pg_current_wal_lsn()');
    const isSent = `select from pg_stat_replication join pg_replication_slots on active_pid = pid
      where database = current_database() and sent_lsn >= $1`;
    await eventually(async () => (await source.sql(isSent, [written])).length > 0);
    owner.freeze();
    await source.sql(`update orders set note = 'newest'`);
    await arrived('newest');

    proxy.heal();
    owner.thaw();
    await owner.printed('Standing by.');
    expect(await replica.value('select note from orders')).toBe('newest');
    expect(standby.output.stderr).not.toContain('Trying again');
    await expectEqual(config);
  },

  async 'an owner that is cut off from the source is replaced, and is no longer ready'() {
    const { config, source, order, arrived } = await replicaScene();
    const proxy = await faultyProxy(source.url);
    const { owner } = await ownerAndStandby(config, { ...config, source: { url: proxy.url } });
    proxy.stall();
    await order('during the partition');
    await arrived('during the partition');
    await eventually(async () => (await owner.code('ready')) === 503);
    proxy.heal();
    await owner.printed('Standing by.');
    await expectEqual(config);
  },

  async 'a frozen owner of a MySQL source is replaced'() {
    const source = await mysqlDatabase('create table orders (id int primary key)');
    const replica = await postgresDatabase();
    const config = {
      name: uniqueName('shop'),
      source: { url: source.url },
      sinks: { replica: { type: 'postgres', url: replica.url, schema: 'public' } },
    };
    const { owner } = await ownerAndStandby(config);
    owner.freeze();
    await source.sql('insert into orders values (1)');
    await eventually(async () => (await replica.value('select count(*) from orders')) === '1');
    owner.thaw();
    await owner.printed('Standing by.');
    await expectEqual(config);
  },

  async 'a stall with no error fails /health and status, doctor names its cause, and an idle sink stays healthy'() {
    const [stalled, idle] = await Promise.all([replicaScene(), replicaScene()]);
    const idleRun = await startListening(idle.config);
    await idle.arrived('first');
    const run = await startListening(stalled.config);
    await stalled.arrived('first');
    const holder = await stalled.replica.session();
    const pid = await holder.value('begin; lock table orders; select pg_backend_pid()');
    await stalled.order('held up');

    await eventually(async () => (await run.code('health')) === 503);
    expect(await idleRun.code('health')).toBe(200);
    const [late, well, doctor] = await Promise.all([
      statusOf(stalled.config, '--max-lag', '10'),
      statusOf(idle.config, '--max-lag', '10'),
      tailrace(['doctor'], stalled.config),
    ]);
    expect(late).toMatchObject({ code: 1, sink: { state: 'lagging', owned: true } });
    expect(well).toMatchObject({ code: 0, sink: { state: 'streaming' } });
    expect(doctor.stdout).toContain(`SELECT pg_terminate_backend(${pid});`);

    await holder.sql('rollback');
    await eventually(async () => (await run.code('health')) === 200);
  },
});
