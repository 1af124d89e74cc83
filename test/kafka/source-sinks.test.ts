import { expect, test } from 'vitest';
import { searchTarget } from '../sinks/search-target.ts';
import { warehouse, warehouseTarget } from '../sinks/warehouse-target.ts';
import { eventually } from '../support/index.ts';
import { relayed } from './relayed.ts';
import { appOf, keepRunning } from './shop.ts';

const VERSIONED = [
  ['search', searchTarget()],
  ['the warehouse', warehouseTarget],
] as const;

test.each(VERSIONED)('two members feed %s from Kafka, through key changes and DDL', async (_, makeTarget) => {
  const { db, app, name, configWith, startUpstream } = await relayed(
    `create table items (id int primary key, title text); insert into items select generate_series(1, 40), 'first'`,
  );
  const target = await makeTarget({ name, schema: 'public' });
  const members = [1, 2].map(() => appOf({ ...configWith(), sinks: { copy: target.sink } }));
  await startUpstream();
  for (const member of members) keepRunning(member);
  const owning = (member: (typeof members)[0]) =>
    member.withFlows('copy', async ([flow]) => flow!.session?.reader.lanes.length ?? 0);
  await eventually(async () => (await Promise.all(members.map(owning))).every((lanes) => lanes > 0 && lanes < 3));

  await db.sql('update items set id = id + 100 where id < 20; delete from items where id > 110');
  await db.sql(`alter table items rename title to label; update items set label = 'second' where id < 30`);
  await app.wait();
  await members[0]!.wait();
  const texts = (rows: Record<string, unknown>[]) =>
    rows.map(({ id, label }) => `${id as string} ${label as string}`).sort();
  expect(texts(await target.rows())).toEqual(texts(await db.sql('select * from items')));
});

test.each(VERSIONED)(
  '%s takes newer rows from the lower offsets of a topic that was made anew',
  async (_, makeTarget) => {
    const { db, name, topic, configWith, runOnce, deleteTopic } = await relayed(
      `create table items (id int primary key, title text); insert into items values (1, 'first')`,
      { partitions: 1 },
    );
    const target = await makeTarget({ name, schema: 'public' });
    const relay = async (more?: object) => {
      await runOnce();
      await appOf({ ...configWith(), sinks: { copy: { ...target.sink, ...more } } }).run({ once: true });
    };
    await runOnce();
    await db.sql(`update items set title = 'old';`.repeat(20));
    await relay();
    await deleteTopic(topic('items'));
    await db.sql(`update items set title = 'new'`);
    await expect(relay()).rejects.toThrow(/the topic was replaced/);
    await relay({ copy: 'when_needed' });
    expect(await target.rows()).toEqual([{ id: 1, title: 'new' }]);
  },
);

test('a warehouse column that turns to text keeps its old values and keys, with no copy to mend them', async () => {
  const { db, configWith, runOnce } = await relayed(`
    create table items (at timestamptz primary key, seen timestamp, cost numeric(6,2));
    create table stock (id int primary key, seen timestamptz, day date, cost numeric(6,2));
    insert into items values ('2024-01-01 10:00+00', '2024-01-01 10:00:00.1', 1.5), ('2024-01-02 10:00+00', null, 2);
    insert into stock values (1, '2024-01-01 10:00:10+00', '2024-02-29', 10), (2, null, null, null),
      (3, '2024-01-01 10:00:00.123456+00', null, -0.5)`);
  const { sink, select } = await warehouse();
  const relay = async () => {
    await runOnce();
    await appOf({ ...configWith(), sinks: { copy: sink } }).run({ once: true });
  };
  await relay();
  await db.sql(`insert into items values ('infinity', 'infinity', 'NaN'); delete from items where cost = 2;
    insert into stock values (4, 'infinity', '1066-10-14', 'NaN')`);
  await relay();
  await db.sql('set timezone = UTC');
  expect(await select('select * from db.items order by at')).toEqual(await db.sql('select * from items order by at'));
  const stock = 'select seen, day, cost from db.stock order by id';
  expect(await select(stock)).toEqual(await db.sql(stock.replace('db.', '')));
});
