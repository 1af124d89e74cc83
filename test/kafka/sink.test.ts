import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { ensureTopic, topicConfig } from '../../src/clients/kafka/admin.ts';
import { eventually, foldByKey, readTopic, startTailrace, tailrace } from '../support/index.ts';
import { appOf, keepRunning, shop } from './shop.ts';

const ITEMS = `create table items (id int primary key, title text); insert into items values (1, 'a'), (2, 'b');`;
const opOf = ({ value }: { value: string | null }): string => (value === null ? 'tombstone' : JSON.parse(value).op);

test('gives each table a topic, compacted if it has a key, and follows a delete with a tombstone', async () => {
  const { db, cluster, topic, runOnce, records } = await shop(
    `${ITEMS} create table visits (page text); alter table visits replica identity full`,
  );
  await runOnce();
  await db.sql(
    `update items set title = 'c' where id = 1; delete from items where id = 1; insert into visits values ('/')`,
  );
  await runOnce();
  const ofOne = (await records('items')).filter(({ key }) => key === '{"id":1}');
  expect(ofOne.map(opOf)).toEqual(['r', 'u', 'd', 'tombstone']);
  expect(new Set(ofOne.map(({ headers }) => headers['tailrace.id'])).size).toBe(4);
  expect(await records('visits')).toMatchObject([{ key: null }]);
  expect(await topicConfig(cluster, topic('items'))).toMatchObject({
    'cleanup.policy': 'compact',
    'min.compaction.lag.ms': '604800000',
  });
  expect(await topicConfig(cluster, topic('visits'))).toMatchObject({ 'cleanup.policy': 'delete' });
});

test('gives logical messages a topic of their own', async () => {
  const { db, name, brokers, config } = await shop(ITEMS);
  const app = appOf({ ...config, source: { ...config.source, messages: true } });
  await app.run({ once: true });
  await db.sql(`select pg_logical_emit_message(true, 'audit', 'hi')`);
  await app.run({ once: true });
  const values = (await readTopic(brokers, `${name}.message`)).map(({ value }) => JSON.parse(value!).after);
  expect(values).toEqual([{ prefix: 'audit', content: 'aGk=' }]);
});

test.each(['a$b', 'a.b'])('refuses tables a_b and %s, whose topics Kafka cannot tell apart', async (other) => {
  const { runOnce } = await shop(`create table a_b (id int primary key); create table "${other}" (id int primary key)`);
  await expect(runOnce()).rejects.toMatchObject({
    code: 'config',
    message: expect.stringContaining(`public.${other}`),
  });
});

test('stops when a topic gets more partitions, running or not, and starts over on a new topic', async () => {
  const { app, topic, runOnce, growTopic, deleteTopic, rows } = await shop(ITEMS);
  const { running } = keepRunning(app);
  await eventually(() => app.wait());
  await growTopic(topic('items'), 5);
  await expect(app.wait()).rejects.toThrow();
  await expect(running).rejects.toThrow(/had 3 partitions and now has 5/);
  await expect(runOnce()).rejects.toThrow(/had 3 partitions and now has 5/);
  await deleteTopic(topic('items'));
  await runOnce();
  expect(await rows('items')).toHaveLength(2);
});

test('stops at a row that is too large, names it, and sends nothing that came after', async () => {
  const { db, config, runOnce, rows } = await shop(ITEMS);
  await runOnce();
  await db.sql(`insert into items values (7, '${randomBytes(1_000_000).toString('base64')}'), (8, 'later')`);
  const { code, stderr } = await tailrace(['run', '--once'], config);
  expect(code).toBe(1);
  expect(stderr).toMatch(/public\.items \(id=7\)[^]*max\.message\.bytes/);
  expect((await rows('items')).map(({ id }) => id)).toEqual([1, 2]);
});

test('sends a truncate to every partition of an uncompacted topic, between the older and the newer rows', async () => {
  const { db, app, runOnce, records } = await shop(ITEMS, { topic_config: { 'cleanup.policy': 'delete' } });
  await runOnce();
  await db.sql(`truncate items; insert into items select generate_series(10, 40)`);
  await runOnce();
  const all = await records('items');
  for (const wanted of [0, 1, 2]) {
    expect(
      all
        .filter(({ partition }) => partition === wanted)
        .map(opOf)
        .join(''),
    ).toMatch(/^r*tc+$/);
  }
  expect((await app.verify()).out).toMatchObject({ equal: true });
});

test('sends a truncate to a compacted topic as deletes', async () => {
  const { db, runOnce, records } = await shop(ITEMS);
  await runOnce();
  await db.sql('truncate items');
  await runOnce();
  expect((await records('items')).map(opOf).sort()).toEqual(['d', 'd', 'r', 'r', 'tombstone', 'tombstone']);
});

test.each(['at-least-once', 'exactly-once'])(
  'leaves no old key behind when a table is rekeyed (%s)',
  async (delivery) => {
    const { db, app, runOnce, records } = await shop(ITEMS, { delivery });
    await runOnce();
    await db.sql(`insert into items values (3, 'c')`);
    await db.sql('alter table items drop constraint items_pkey, add primary key (title)');
    await runOnce();
    expect([...foldByKey(await records('items')).keys()].map(String).sort()).toEqual(
      ['a', 'b', 'c'].map((title) => `{"title":"${title}"}`),
    );
    expect((await app.verify()).out).toMatchObject({ equal: true });
  },
);

test('verify calls rows that retention dropped unknown, not missing', async () => {
  const { app, topic, runOnce, expire } = await shop(ITEMS, {
    partitions: 1,
    topic_config: { 'cleanup.policy': 'delete' },
  });
  await runOnce();
  await expire(topic('items'));
  expect((await app.verify()).out).toMatchObject({ equal: true, tables: [{ missing: 0, unknown: 2 }] });
});

test('refuses a checkpoint topic that would forget the checkpoint', async () => {
  const { name, cluster, runOnce } = await shop(ITEMS);
  await ensureTopic(cluster, { name: `${name}.tailrace-checkpoint-out` });
  await expect(runOnce()).rejects.toMatchObject({ code: 'setup', remedy: expect.stringContaining('compact') });
});

test('exactly-once delivers each change once, however often it is killed', async () => {
  const { db, config, runOnce, records } = await shop(
    'create table counters (id int primary key, n int); insert into counters select generate_series(1, 20), 0',
    { delivery: 'exactly-once' },
  );
  await runOnce();
  let commits = 0;
  let isWriting = true;
  const writer = (async () => {
    for (; isWriting; commits++) await db.sql('update counters set n = n + 1; select pg_sleep(0.003)');
  })();
  for (let round = 0; round < 3; round++) {
    const [process, goal] = [startTailrace(['run'], config), commits + 20];
    await eventually(async () =>
      (await records('counters', ['-o', '-1'])).some(({ value }) => JSON.parse(value!).after.n > goal),
    );
    await process.kill();
  }
  isWriting = false;
  await writer;
  await runOnce();
  const rows = (await records('counters')).map(({ value }) => JSON.parse(value!).after);
  const everyValue = Array.from({ length: commits + 1 }, (_, n) => n);
  for (let id = 1; id <= 20; id++) expect(rows.filter((row) => row.id === id).map(({ n }) => n)).toEqual(everyValue);
});
