import { expect, test } from 'vitest';
import { ask } from '../../src/pipeline/commands.ts';
import { cleanUp, eventually } from '../support/index.ts';
import { racedFlow } from './raced-flow.ts';

const MOODS = `create type mood as enum ('sad', 'fine')`;

test("a key that its column's type no longer admits is swept", async () => {
  const { db, once, expectEqual } = await racedFlow(
    `${MOODS}; create table t (id int, mood mood, primary key (id, mood)); insert into t values (1, 'sad'), (2, 'fine')`,
  );
  await once();
  await db.sql(`alter type mood rename value 'sad' to 'blue'`);
  await once();
  await expectEqual();
});

test('DDL that changes values during a verify raises no alarm', async () => {
  const { db, flow, hooks, once } = await racedFlow(
    `${MOODS}; create table t (id int primary key, mood mood); insert into t values (1, 'sad')`,
  );
  await once();
  hooks['before readChunk'] = (nth) => nth === 2 && db.sql(`alter type mood rename value 'sad' to 'blue'`);
  const { verification } = await ask(flow, { kind: 'verify', repair: false }, new AbortController().signal);
  expect(verification).toMatchObject({ equal: true, tables: [{ rows: 1 }] });
});

test.each([
  ['a rewrite', 'alter table t alter n type int using n + 100'],
  ['a renamed label', `alter type mood rename value 'sad' to 'blue'`],
])('a backlog from before %s does not outlive it', async (_, ddl) => {
  const { db, replica, once } = await racedFlow(`${MOODS}; create table t (id int primary key, n int, mood mood)`);
  await once();
  await db.sql('alter table t add note text');
  await db.sql(`insert into t select n, 0, 'sad', repeat('x', 1500) from generate_series(1, 4000) n`);
  await db.sql(`update t set note = '' where id = 1`);
  await db.sql(ddl);
  await once();
  const summary = 'select n, mood::text, count(*) from t group by 1, 2';
  expect(await replica.sql(summary)).toEqual(await db.sql(summary));
});

test('a sweep ends when its table is dropped', async () => {
  const { db, replica, flow, hooks, once, backfill } = await racedFlow('create table t (id int primary key)');
  await once();
  await replica.sql('insert into t select generate_series(1, 20000)');
  const stopping = new AbortController();
  const running = flow.run(stopping.signal);
  cleanUp(() => (stopping.abort(), running));
  const tracked = await eventually(() => flow.session?.tables.get('public.t') ?? false);
  hooks['before lookUp'] = (nth) => nth === 1 && db.sql('drop table t');
  await backfill();
  expect(flow.session!.tables.size).toBe(0);
  await eventually(() => expect(tracked).toMatchObject({ repairing: undefined }));
});
