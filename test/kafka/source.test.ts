import { randomBytes } from 'node:crypto';
import { createClient } from '@redis/client';
import { afterEach, expect, test, vi } from 'vitest';
import { Producer } from '../../src/clients/kafka/producer.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { sharedRedis } from '../servers/redis.ts';
import {
  cleanUp,
  mysqlDatabase,
  postgresDatabase,
  tailrace,
  temporaryFolder,
  uniqueName,
  writeTopic,
} from '../support/index.ts';
import { relayed } from './relayed.ts';
import { send } from './send.ts';
import { appOf, keepRunning } from './shop.ts';
import { EVERY_TYPE } from './values.ts';

const ITEMS = `create table items (id int primary key, title text);
  insert into items select n, 'item ' || n from generate_series(1, 30) n;`;
const once = (config: object) => appOf(config).run({ once: true });
afterEach(() => void vi.useRealTimers());

test('feeds a replica the exact values, copied or streamed', async () => {
  const { db, relayOnce } = await relayed(EVERY_TYPE, { topic_prefix: uniqueName('Shop') });
  await relayOnce();
  await db.sql('update items set id = id + 100 where id < 6; delete from items where id = 6');
  await relayOnce();
});

test("feeds a replica MySQL's values just as a direct feed does", async () => {
  const [{ brokers, url }, replica, db] = await Promise.all([
    sharedKafka(),
    postgresDatabase(),
    mysqlDatabase(`set sql_mode = '';
      create table items (id bigint unsigned primary key, cost decimal(30,10), f float, at datetime(6), stamp timestamp(3) null,
        day date, span time, y year, bits bit(9), raw blob, doc json, mood enum('a', 'b'), tags set('x', 'y'), title text);
      insert into items values (18446744073709551615, 12345678901234567890.0123456789, 0.1, '2024-02-29 01:02:03.000456',
        '2024-01-01 00:00:00.5', '0000-00-00', '-838:59:59', 2024, b'100000001', x'00ff', '{"n": 1.10}', 'b', 'x,y', '🦆"');
      insert into items (id) values (1), (2)`),
  ]);
  const name = uniqueName('shop');
  const copyIn = (schema: string) => ({ [schema]: { type: 'postgres', url: replica.url, schema } });
  for (const step of ['select 1', 'update items set id = id - 9 where id > 9; delete from items where id = 1']) {
    await db.sql(step);
    await once({ name, source: { url: db.url }, sinks: { out: { type: 'kafka', brokers }, ...copyIn('direct') } });
    await once({ name, source: { url }, sinks: copyIn('relayed') });
    const direct = await replica.sql('select * from direct.items order by id');
    expect(direct.at(-1)).toMatchObject({ cost: '12345678901234567890.0123456789', title: '🦆"' });
    expect(await replica.sql('select * from relayed.items order by id')).toEqual(direct);
  }
});

test('a key change, whose halves lie in different partitions, ends right', async () => {
  const { db, relayOnce, records } = await relayed(ITEMS);
  await db.sql(`update items set title = '${randomBytes(6000).toString('base64')}' where id < 9`);
  await relayOnce();
  await db.sql(
    'update items set id = id + 100; update items set id = 131 - id where id > 104; delete from items where id = 101',
  );
  await relayOnce();
  const partitions = new Map((await records('items')).map(({ key, partition }) => [key, partition]));
  const creates = (await records('items')).filter(({ headers }) => headers['__debezium.oldkey']);
  expect(creates.some(({ partition, headers }) => partitions.get(headers['__debezium.oldkey']!) !== partition)).toBe(
    true,
  );
});

test('DDL reaches a sink that is behind in order with the rows, and a new sink starts in the last layout', async () => {
  const { db, replica, runOnce, relayOnce, configWith } = await relayed(ITEMS);
  await relayOnce();
  await replica.sql('create index mine on items (title)');
  for (const step of [
    `update items set title = 'old' where id < 20; delete from items where id = 1`,
    `alter table items add stock text; update items set stock = 'n' || id where id > 10`,
    'alter table items rename title to label; delete from items where id = 2',
    'alter table items alter stock type int using substr(stock, 2)::int; delete from items where id = 3',
    'alter table items rename id to code; delete from items where code = 4',
  ]) {
    await db.sql(step);
    await runOnce();
  }
  await relayOnce();
  expect(await replica.value(`select indexdef from pg_indexes where indexname = 'mine'`)).toContain('(label)');

  const { name, source, sinks } = configWith({ schema: 'fresh' });
  await once({ name, source, sinks: { fresh: sinks.copy } });
  expect(await replica.sql('select * from fresh.items order by 1')).toEqual(
    await db.sql('select * from items order by 1'),
  );
});

test('follows new tables and columns while it runs, and wait covers them', async () => {
  const { db, downstream, configWith, startUpstream, arrived } = await relayed(ITEMS, { delivery: 'exactly-once' });
  await startUpstream();
  keepRunning(downstream);
  await db.sql('alter table items add note text');
  await arrived();
  await db.sql(`create table visits (page text); alter table visits replica identity full`);
  await arrived();
  await db.sql(
    `insert into visits values ('x'); truncate visits; insert into visits values ('a'), ('a'), ('b'); delete from visits where page = 'b'`,
  );
  await arrived('select * from visits');
  await expect(appOf(configWith()).teardown()).rejects.toMatchObject({ code: 'busy' });
});

test('teardown removes the consumer group, and the sink can still go on from its checkpoint', async () => {
  const { db, name, downstream, relayOnce } = await relayed(ITEMS);
  await relayOnce();
  expect(await downstream.teardown()).toEqual([`consumer group ${name}.tailrace-copy`]);
  expect(await downstream.teardown()).toEqual([]);
  await db.sql('delete from items where id = 1');
  await relayOnce();
});

test('leaves out the tables and columns that the sink excludes', async () => {
  const { replica, runOnce, configWith } = await relayed(`${ITEMS} create table other (id int primary key)`);
  await runOnce();
  await once(configWith({ tables: ['items'], exclude_columns: ['items.title'] }));
  expect(await replica.sql(`select *, to_regclass('other') as other from items where id = 1`)).toEqual([
    { id: '1', other: null },
  ]);
});

test('a record that cannot be decoded stops its partition alone, and is named, until it is passed over', async () => {
  const { db, brokers, topic, replica, runOnce, relayOnce, configWith, records, expectEqual } = await relayed(ITEMS);
  await relayOnce();
  await writeTopic(brokers, topic('items'), [['{"id":1}', '{"after":']], ['-p', '1', '-H', 'tailrace.schema=1']);
  const place = `${topic('items')}:1@${(await records('items', ['-p', '1'])).at(-1)!.offset}`;
  await db.sql(`update items set title = 'new'`);
  await runOnce();
  const { code, stderr } = await tailrace(['run', '--once'], configWith());
  expect([code, stderr]).toEqual([1, expect.stringContaining(`${place} stops its partition`)]);
  const elsewhere = (await records('items')).filter(
    ({ partition, value }) => partition !== 1 && value!.includes('"new"'),
  );
  expect(Number(await replica.value(`select count(*) from items where title = 'new'`))).toBe(elsewhere.length);

  await once(configWith({}, { skip_records: [place] }));
  await expectEqual();
});

test('stops where retention has dropped what it had yet to read, but not at offsets that transactions use up', async () => {
  const sink = { partitions: 1, delivery: 'exactly-once', topic_config: { 'cleanup.policy': 'delete' } };
  const { db, topic, runOnce, relayOnce, downstream, expire } = await relayed(ITEMS, sink);
  await relayOnce();
  await expire(topic('items'));
  await db.sql('delete from items where id = 1');
  await relayOnce();
  await db.sql('delete from items where id = 2');
  await runOnce();
  await expire(topic('items'));
  await expect(downstream.run({ once: true })).rejects.toMatchObject({
    code: 'gap',
    message: expect.stringContaining('now starts at'),
  });
});

test('stops after being away for longer than a compacted topic keeps its deletes', async () => {
  const { db, runOnce, relayOnce, downstream } = await relayed(ITEMS);
  await relayOnce();
  await db.sql('delete from items');
  await runOnce();
  vi.setSystemTime(Date.now() + 15 * 24 * 3600 * 1000);
  await expect(downstream.run({ once: true })).rejects.toMatchObject({
    code: 'gap',
    message: expect.stringContaining('14.0 days'),
  });
});

test('stops when its target has lost its rows', async () => {
  const { replica, relayOnce, downstream } = await relayed(ITEMS);
  await relayOnce();
  await replica.sql('drop table items');
  for (const _ of ['first', 'again'])
    await expect(downstream.run({ once: true })).rejects.toThrow(/lost its rows of public\.items/);
});

test('takes a tombstone for the delete that compaction has removed, also just after a restart', async () => {
  const { brokers, name, topic, replica, relayOnce, downstream } = await relayed(ITEMS, { partitions: 1 });
  await relayOnce();
  // An aborted record leaves the same hole.
  const options = { brokers, transactionalId: name, transactionTimeoutMs: 60_000 };
  for (const value of ['aborted', null]) {
    const producer = await Producer.open(options);
    cleanUp(() => producer.close());
    await send(producer, [{ topic: topic('items'), key: '{"id":7}', value, headers: [['tailrace.schema', '1']] }]);
    if (!value) await producer.commit();
  }
  await downstream.run({ once: true });
  expect(await replica.sql('select count(*), count(*) filter (where id = 7) as seven from items')).toEqual([
    { count: '29', seven: '0' },
  ]);

  // The checkpoint now lies past the hole that the commit's marker left.
  const producer = await Producer.open({ brokers });
  cleanUp(() => producer.close());
  await send(producer, [{ topic: topic('items'), key: '{"id":8}', value: null, headers: [['tailrace.schema', '1']] }]);
  await downstream.run({ once: true });
  expect(await replica.sql('select id from items where id between 6 and 9 order by 1')).toEqual([
    { id: '6' },
    { id: '9' },
  ]);
});

test('a slow sink misses nothing of what was read ahead, across a stop', async () => {
  const { db, name, runOnce, configWith } = await relayed(ITEMS);
  await db.sql(`insert into items select n, repeat('x', 1500) from generate_series(31, 8000) n`);
  await runOnce();
  const seen = new Set<unknown>();
  const stop = new AbortController();
  let stopsLeft = 1;
  const write = async (changes: { after?: { id?: unknown } | null }[]) => {
    if (seen.size > 0 && stopsLeft-- > 0) {
      stop.abort();
      throw new Error('Down.');
    }
    for (const { after } of changes) seen.add(after!.id);
  };
  const config = {
    name,
    source: configWith().source,
    sinks: { mine: { type: 'custom', write, checkpoint: `${temporaryFolder()}/checkpoint` } },
  };
  await appOf(config)
    .run({ signal: stop.signal })
    .catch(() => {});
  expect(seen.size).toBeLessThan(8000);
  await once(config);
  expect(seen.size).toBe(8000);
});

test('refuses by name what it cannot do rightly without the database', async () => {
  const keyless = 'create table visits (page text); alter table visits replica identity full';
  const { runOnce, downstream, configWith } = await relayed(ITEMS + keyless);
  await runOnce();
  await expect(downstream.run({ once: true })).rejects.toThrow(/public\.visits has no key/);
  await expect(appOf(configWith({ tables: ['items'] })).verify()).rejects.toThrow(/"verify" needs a database/);
  const cache = { type: 'redis', url: (await sharedRedis()).url, keys: { items: ['item:{id}'] } };
  await expect(once({ ...configWith(), sinks: { cache } })).rejects.toMatchObject({
    remedy: expect.stringContaining('await_visible'),
  });
});

test('feeds a cache from topics whose changes were visible', async () => {
  const { db, name, runOnce, configWith } = await relayed(ITEMS, { await_visible: true });
  const { url } = await sharedRedis();
  const config = { ...configWith(), sinks: { cache: { type: 'redis', url, keys: { items: [`${name}:{id}`] } } } };
  await runOnce();
  await once(config);
  const redis = await createClient({ url }).connect();
  cleanUp(() => redis.destroy());
  await redis.mSet({ [`${name}:1`]: 'stale', [`${name}:2`]: 'right' });
  await db.sql(`update items set title = 'new' where id = 1`);
  await runOnce();
  await once(config);
  expect(await redis.mGet([`${name}:1`, `${name}:2`])).toEqual([null, 'right']);
});

test("reads topics in Debezium's encodings by their embedded schemas, as the layout grows", async () => {
  const { db, runOnce, relayOnce } = await relayed(ITEMS, { debezium: {}, topic_prefix: uniqueName('Shop.EU') });
  await relayOnce();
  await db.sql(`update items set title = 'old'; delete from items where id = 1`);
  await runOnce();
  await db.sql(`alter table items add price numeric(8,2), add day date`);
  await db.sql(`update items set price = id / 7.0, day = '2024-02-29' where id % 3 = 0`);
  await relayOnce();
  // Three layouts with one commit time.
  await db.sql(`alter table items add a int; update items set a = 1 where id = 2;
    alter table items add b int; update items set b = 2 where id = 2;
    alter table items alter b type bigint; update items set b = 5000000000 where id = 2`);
  await relayOnce();
});

test("refuses a topic of Debezium's whose table has no key, or lacks an excluded column", async () => {
  const { runOnce, downstream, configWith } = await relayed(
    `create table visits (page text); alter table visits replica identity full; insert into visits values ('a')`,
    { debezium: {} },
  );
  await runOnce();
  await expect(downstream.run({ once: true })).rejects.toThrow(/public\.visits has no key/);
  await expect(once(configWith({}, { exclude_columns: ['visits.pgae'] }))).rejects.toThrow(/visits\.pgae/);
});
