import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { startPostgres } from '../servers/postgres.ts';
import { eventually, faultyProxy, owned, postgresDatabase } from '../support/index.ts';
import { feed } from './feed.ts';

const ITEMS = 'create table items (id int primary key, body text)';
const ids = (changes: { after?: { id?: unknown } }[]) => changes.map(({ after }) => after!.id);
const SENDER_TIMEOUT_MS = 15_000;

// Each of these takes longer than the server's timeout, so they share the wait.
test('over time: a stalled sink keeps its connection, a half-open one is replaced, and an idle slot moves on', async () => {
  const stalledSink = async () => {
    const db = await postgresDatabase(ITEMS);
    let stall: Promise<void> | undefined;
    const flow = feed(db.url, { write: () => (stall ??= sleep(SENDER_TIMEOUT_MS + 3000)) });
    const { next } = await flow.start();
    await db.sql(`insert into items select n, repeat('x', 500) from generate_series(1, 40000) n`);
    expect(await next()).toHaveLength(40_000);
    expect(flow.warnings).toEqual([]);
  };
  const halfOpen = async () => {
    const db = await postgresDatabase(ITEMS);
    const proxy = await faultyProxy(db.url);
    const flow = feed(proxy.url);
    await flow.start();
    proxy.halfOpen();
    await db.sql('insert into items values (1)');
    await eventually(() => flow.changes.length === 1);
  };
  const idle = async () => {
    const [db, busy] = await Promise.all([postgresDatabase(ITEMS), postgresDatabase(ITEMS)]);
    const flow = feed(db.url);
    await flow.start();
    await busy.sql(`insert into items select n, repeat('x', 100) from generate_series(1, 20000) n`);
    const lsn = await busy.value(`select pg_current_wal_lsn() - 300000`);
    const passed = 'select confirmed_flush_lsn >= $1 from pg_replication_slots where slot_name = $2';
    await eventually(async () => (await db.value(passed, [lsn, flow.slot])) === 't');
  };
  await Promise.all([stalledSink(), halfOpen(), idle()]);
});

test('a shutdown is not held up, even by a stuck sink, and a restart or a crash is waited out with nothing repeated', async () => {
  const server = await owned(startPostgres());
  const db = await postgresDatabase(ITEMS, server);
  let stuck: Promise<void> | undefined;
  const flow = feed(db.url, { write: () => stuck });
  const { next } = await flow.start();

  await db.sql('insert into items values (1)');
  await server.restart();
  await db.sql('insert into items values (2)');
  expect(new Set(ids(await next()))).toEqual(new Set([1, 2]));

  // The slot's position reaches the disk only now and then, so the server sends these two again.
  await server.kill();
  await server.start();
  await db.sql('insert into items values (3)');
  expect(ids(await next())).toEqual([3]);

  let release = () => {};
  stuck = new Promise((resolve) => (release = resolve));
  await db.sql(`insert into items select n, repeat('x', 500) from generate_series(10, 40009) n`);
  await server.restart();
  release();
  expect(new Set(ids(await next())).size).toBe(40_000);
});

test.each([
  ['dropped', (slot: string) => `select pg_drop_replication_slot('${slot}')`, /slot was dropped/],
  [
    'moved on by hand',
    (slot: string) => `select pg_replication_slot_advance('${slot}', pg_current_wal_lsn())`,
    /moved on/,
  ],
  ['left without its publication', (slot: string) => `drop publication ${slot}`, /publication was dropped/],
])('a slot that was %s is a gap, until a backfill is asked for', async (_, damage, cause) => {
  const db = await postgresDatabase(ITEMS);
  const flow = feed(db.url);
  await flow.once();
  await db.sql('insert into items values (1)');
  await db.sql(damage(flow.slot));
  for (const _ of [1, 2])
    await expect(flow.once()).rejects.toMatchObject({
      message: expect.stringMatching(cause),
      remedy: expect.stringContaining('tailrace backfill out'),
    });
  await flow.open().backfill('out');
  await db.sql('insert into items values (2)');
  expect(new Set(ids(await flow.once()))).toEqual(new Set([1, 2]));
});

test("a user's publication that was dropped and made again is a gap, and the stream then starts after it", async () => {
  const db = await postgresDatabase(`${ITEMS}; create publication p for table items`);
  const flow = feed(db.url, { source: { publication: 'p' } });
  await flow.once();
  await db.sql('drop publication p');
  await db.sql('insert into items values (1)');
  await db.sql('create publication p for table items');
  await expect(flow.once()).rejects.toThrow(/publication was dropped/);
  await flow.open().backfill('out');
  expect(ids(flow.changes)).toContain(1);
});

test('a slot that lost its WAL is a gap', async () => {
  const db = await postgresDatabase(ITEMS, await owned(startPostgres({ settings: { max_slot_wal_keep_size: '1MB' } })));
  const flow = feed(db.url);
  await flow.once();
  for (const id of [1, 2, 3]) await db.sql(`insert into items values (${id}); select pg_switch_wal(); checkpoint`);
  expect(await db.value('select wal_status from pg_replication_slots')).toBe('lost');
  await expect(flow.once()).rejects.toThrow(/lost its WAL/);
  expect(ids(await flow.once({ sink: { copy: 'when_needed' } }))).toEqual([1, 2, 3]);
});

test('another server at the same address, and a restored disk image, are gaps', async () => {
  const [server, other] = await Promise.all([owned(startPostgres()), owned(startPostgres())]);
  const db = await postgresDatabase(ITEMS, server);
  const flow = feed(db.url);
  await flow.once();
  const [data, image] = [join(server.folder, 'data'), join(server.folder, 'image')];
  const whileStopped = async (script: string) => {
    await db.close();
    await server.stop();
    execFileSync('sh', ['-c', script, 'sh', data, image]);
    await server.start();
  };
  await whileStopped('cp -a "$1" "$2"');
  await db.sql('insert into items select generate_series(1, 1000)');
  await flow.once();

  await whileStopped('rm -r "$1"; mv "$2" "$1"');
  await expect(flow.once()).rejects.toThrow(/restored/);
  for (let id = 1; id <= 5; id++) await db.sql(`insert into items select ${id}000 + generate_series(0, 999)`);
  await expect(flow.once()).rejects.toThrow(/not the one that was read/);

  const elsewhere = await postgresDatabase(ITEMS, other);
  await expect(flow.once({ source: { url: elsewhere.url } })).rejects.toThrow(/another database/);
});
