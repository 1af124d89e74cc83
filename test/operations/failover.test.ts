import { expect } from 'vitest';
import { sharedKafka } from '../servers/kafka.ts';
import { startStandby } from '../servers/postgres-standby.ts';
import { startPostgres } from '../servers/postgres.ts';
import { eventually, faultyProxy, owned, postgresSession, startTailrace, tailrace } from '../support/index.ts';
import { ORDERS, replicaScene, sideBySide, statusOf } from './scene.ts';

/** A primary and its standby behind one address, flowing into a replica and into Kafka, with the slots synchronized. */
async function cluster() {
  const primary = await owned(startPostgres({ version: 18 }));
  const scene = await replicaScene(ORDERS, primary);
  const standby = await owned(startStandby(primary));
  const standbyUrl = Object.assign(new URL(scene.source.url), { port: standby.port }).href;
  const onStandby = await postgresSession(standbyUrl);
  let target = scene.source.url;
  const address = await faultyProxy(() => target);
  const events = { type: 'kafka', brokers: (await sharedKafka()).brokers };
  const config = { ...scene.config, source: { url: address.url }, sinks: { ...scene.config.sinks, events } };
  const run = startTailrace(['run'], config);
  await scene.arrived('first');

  await eventually(async () => {
    await scene.source.sql('select pg_log_standby_snapshot()');
    await scene.source.sql('update orders set note = note');
    // A reload wakes the worker that copies the slots.
    await onStandby.sql('select pg_reload_conf()');
    return (await onStandby.value('select count(*) from pg_replication_slots where synced and not temporary')) === '2';
  });
  function moveAddress() {
    target = standbyUrl;
    address.cut();
  }
  return { ...scene, config, primary, standby, onStandby, run, moveAddress };
}

sideBySide({
  async 'after a promotion the stream goes on from its failover slot, with no gap and no copy'() {
    const { config, source, primary, standby, onStandby, run, moveAddress, order, arrived, replica } = await cluster();
    const advice = "ALTER SYSTEM SET synchronized_standby_slots = 'standby';";
    expect((await tailrace(['doctor'], config)).stdout).toContain(advice);
    await source.sql(advice);
    await source.sql('select pg_reload_conf()');

    // While the standby is away the source holds changes back, and says so.
    await standby.stop();
    await order('held back');
    expect((await statusOf(config)).sink.notes[0].message).toContain('for the standby of slot standby');
    expect(await replica.value('select count(*) from orders')).toBe('1');
    await standby.start();
    await arrived('held back');

    await order('just before');
    await eventually(async () => (await onStandby.value('select count(*) from orders')) === '3');
    await primary.kill();
    await onStandby.sql('select pg_promote()');
    moveAddress();
    await onStandby.sql(`insert into orders (note) values ('on the new timeline')`);
    await arrived('on the new timeline');
    expect((await tailrace(['verify'], config)).code).toBe(0);
    expect(run.output.stderr).not.toContain('are gone');
    expect(run.output.stderr.match(/Copied public.orders/g)).toHaveLength(2);
  },

  async 'a promotion that forks before the checkpoint is a gap: the replica is copied again, and Kafka stops'() {
    const { config, primary, standby, onStandby, run, moveAddress, order, arrived, replica } = await cluster();
    await standby.stop();
    await order('never reached the standby');
    await arrived('never reached the standby');
    await tailrace(['wait'], config);
    await primary.kill();
    await standby.start();
    // The new timeline passes the checkpoint's position, so only its history can tell.
    await onStandby.sql('select pg_promote()');
    await onStandby.sql(`insert into orders (note) select 'on the new timeline' from generate_series(1, 5000)`);
    moveAddress();

    await run.printed('failed over to a point before the checkpoint');
    await eventually(async () => (await replica.value('select count(*) from orders')) === '5001');
    await eventually(async () => (await replica.sql(`select from orders where note like 'never%'`)).length === 0);
    await run.printed('tailrace backfill events');
    const { code, sinks } = await statusOf(config);
    expect(code).toBe(1);
    expect(sinks[1].problems).toContainEqual({
      message: expect.stringContaining('before the checkpoint'),
      remedy: expect.stringContaining('tailrace backfill events'),
    });
  },
});
