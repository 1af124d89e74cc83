import { expect, test } from 'vitest';
import { publicationsOf, slotsOf } from '../postgres/feed.ts';
import { eventually, postgresDatabase, startTailrace } from '../support/index.ts';

const SCHEMA = `create table orders (id bigint primary key, amount numeric); insert into orders values (1, 1);
  create table other (id int primary key); create table bare (n int); insert into bare values (1)`;

test('prints live changes as exact JSON lines, harms no table, and leaves nothing behind', async () => {
  const db = await postgresDatabase(SCHEMA);
  const tail = startTailrace(['tail', db.url]);
  await tail.printed('Streaming');
  await db.sql(
    'update bare set n = 2; insert into orders values (9007199254740993, 1.10); delete from orders where id = 1',
  );
  await tail.printed('"delete"');
  const { code, stdout, stderr } = await tail.stop('SIGINT');

  expect(code).toBe(0);
  expect(stdout.replaceAll(/"id":"[\d-]+",/g, '')).toBe(
    '{"table":"public.orders","op":"insert","before":null,"after":{"id":9007199254740993,"amount":"1.10"}}\n' +
      '{"table":"public.orders","op":"delete","before":{"id":1},"after":null}\n',
  );
  expect(stderr).toMatch(/Not captured.*public\.bare has no replica identity/);
  expect([await slotsOf(db), await publicationsOf(db)]).toEqual([[], []]);
});

test('keeps to the named tables, and removes the publication of a tail that was killed', async () => {
  const db = await postgresDatabase(SCHEMA);
  const killed = startTailrace(['tail', db.url]);
  await killed.printed('Streaming');
  const [abandoned] = await publicationsOf(db);
  await killed.kill();
  await eventually(async () => (await slotsOf(db)).length === 0);

  const tail = startTailrace(['tail', db.url, 'other']);
  await tail.printed('Streaming');
  expect(await publicationsOf(db)).not.toContain(abandoned);
  await db.sql('insert into orders values (2); insert into other values (3)');
  await tail.printed('public.other');
  expect((await tail.stop()).stdout).not.toContain('orders');
});

test('uses a given publication and leaves it', async () => {
  const db = await postgresDatabase(`${SCHEMA}; create publication mine for table other`);
  const tail = startTailrace(['tail', db.url, '--publication', 'mine']);
  await tail.printed('Streaming');
  await db.sql('insert into other values (3)');
  await tail.printed('public.other');
  await tail.stop();
  expect(await publicationsOf(db)).toEqual(['mine']);
});
