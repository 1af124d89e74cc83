import { expect, test } from 'vitest';
import { searchTarget } from '../sinks/search-target.ts';
import { warehouseTarget } from '../sinks/warehouse-target.ts';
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
