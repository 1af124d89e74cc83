import { randomBytes } from 'node:crypto';
import { createClient } from '@redis/client';
import { expect, test } from 'vitest';
import { readThrough } from '../../src/index.ts';
import { startPostgres } from '../servers/postgres.ts';
import { sharedRedis, startRedis } from '../servers/redis.ts';
import { cleanUp, eventually, owned, postgresDatabase, startTailrace, tailrace, uniqueName } from '../support/index.ts';
import { appOf, running } from './running.ts';

const SCHEMA = `create table products (id int primary key, category text, body text);
  create table unrelated (note text);
  insert into products values (1, 'tools', '${randomBytes(6000).toString('base64')}'), (2, 'toys', '')`;

async function shop(templates: string[], servers: { postgres?: { url: string }; redis?: { url: string } } = {}) {
  const db = await postgresDatabase(SCHEMA, servers.postgres);
  const { url } = servers.redis ?? (await sharedRedis());
  const redis = await createClient({ url })
    .on('error', () => {})
    .connect();
  cleanUp(() => redis.destroy());
  const name = uniqueName('shop');
  const keys = { products: templates.map((template) => `${name}:${template}`) };
  const config = { name, source: { url: db.url }, sinks: { out: { type: 'redis', url, keys } } };
  const fill = (...suffixes: string[]) =>
    redis.mSet(suffixes.map((suffix): [string, string] => [`${name}:${suffix}`, 'cached']));
  const cached = async () => (await redis.keys(`${name}:*`)).map((key) => key.slice(name.length + 1)).toSorted();
  return { db, redis, name, config, fill, cached };
}

test('deletes the keys of old and new rows, and clears a truncated or dropped table', async () => {
  const { db, config, fill, cached } = await shop(['product:{id}', 'list:{category}']);
  const refused = await tailrace(['run', '--once'], config);
  expect(refused.code).toBe(1);
  expect(refused.stderr).toMatch(/products.* REPLICA IDENTITY FULL/);
  await db.sql('alter table products replica identity full');
  const { arrived } = await running(config);
  await fill('product:1', 'product:2', 'product:9', 'product:top', 'list:tools', 'list:toys', 'list:garden');
  await db.sql(`begin; delete from products; rollback; update products set id = 9, category = 'garden' where id = 1`);
  await arrived();
  expect(await cached()).toEqual(['list:toys', 'product:2', 'product:top']);
  await db.sql('truncate products');
  await arrived();
  expect(await cached()).toEqual(['product:top']);
  await fill('product:1');
  await db.sql('drop table products');
  await arrived();
  expect(await cached()).toEqual(['product:top']);
});

test('clears its keys at the first start and after a gap, but not at a restart', async () => {
  const { db, config, fill, cached } = await shop(['product:{id}']);
  const runOnce = async () => {
    await fill('product:1', 'product:2', 'session:1');
    await appOf(config).run({ once: true });
    return cached();
  };
  expect(await runOnce()).toEqual(['session:1']);
  await db.sql(`update products set category = 'garden' where id = 1`);
  expect(await runOnce()).toEqual(['product:2', 'session:1']);
  await eventually(() =>
    db.sql('select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database()'),
  );
  expect(await runOnce()).toEqual(['session:1']);
});

test('clears keys that a restart of Redis brought back, though the source is idle', async () => {
  const server = await owned(startRedis());
  const { db, config, fill, cached } = await shop(['product:{id}'], { redis: server });
  const { arrived } = await running(config);
  await fill('product:1', 'session:1');
  await server.cli('save');
  await db.sql('delete from products');
  await arrived();
  await server.kill();
  await server.start();
  await expect.poll(cached).toEqual(['session:1']);
});

test('deletes a key only once queries see the change', async () => {
  // Only commits that ask for it wait for this standby, which never comes. They are in the log, and not visible.
  const settings = { synchronous_standby_names: 'absent', synchronous_commit: 'local' };
  const postgres = await owned(startPostgres({ settings }));
  const { db, redis, name, config, cached } = await shop(['product:{id}'], { postgres });
  const { arrived } = await running(config);
  const read = () =>
    readThrough(redis, `${name}:product:1`, () => db.value('select category from products where id = 1'));
  expect(await read()).toBe('tools');
  const writer = await db.session();
  const pid = await writer.value('select pg_backend_pid()');
  const committing = writer.sql(`set synchronous_commit = on; update products set category = 'garden' where id = 1`);
  const waits = `select from pg_stat_activity where pid = ${pid} and wait_event = 'SyncRep'`;
  await eventually(async () => (await db.sql(waits)).length > 0);
  const lsn = await db.value('select pg_current_wal_flush_lsn()');
  await eventually(async () => (await db.value(`select sent_lsn >= '${lsn}' from pg_stat_replication`)) === 't');
  for (let reads = 0; reads < 50; reads++) expect([await read(), await db.value('select 1')]).toEqual(['tools', '1']);
  expect(await cached()).toContain('product:1');
  await db.sql(`select pg_cancel_backend(${pid})`);
  await committing;
  await arrived();
  expect(await read()).toBe('garden');
});

test('leaves no stale key after being killed under load', async () => {
  const { db, config, fill, cached } = await shop(['product:{id}']);
  await appOf(config).run({ once: true });
  const ids = Array.from({ length: 20_000 }, (_, at) => at + 3);
  await fill('product:1', ...ids.map((id) => `product:${id}`));
  const process = startTailrace(['run'], config);
  let last = 2;
  const insertUpTo = (id: number) =>
    db.sql(`insert into products (id) select generate_series(${last + 1}, ${(last = id)})`);
  await insertUpTo(100);
  await eventually(async () => !(await cached()).includes('product:3'));
  await Promise.all([insertUpTo(ids.at(-1)!), process.kill()]);
  await appOf(config).run({ once: true });
  expect(await cached()).toEqual(['product:1']);
});
