import { expect, test } from 'vitest';
import { racedFlow } from '../pipeline/raced-flow.ts';
import { eventually, postgresDatabase } from '../support/index.ts';
import { brief, feed } from './feed.ts';

const partitioned = (key: string) => `create table t (id int not null ${key}, n int not null) partition by range (id);
  create table t1 partition of t for values from (0) to (5000)`;

test.each([
  [
    'a key that its root lacks',
    `${partitioned('')}; alter table t replica identity full; alter table t1 add primary key (id)`,
  ],
  [
    'another key than its root',
    `${partitioned('primary key')}; create unique index by_n on t1 (n); alter table t1 replica identity using index by_n`,
  ],
])('a partition that logs %s is refused, and the remedy works', async (_, schema) => {
  const db = await postgresDatabase(`${schema}; insert into t values (1, 1)`);
  const flow = feed(db.url);
  const refusal = await flow.once().catch((error) => error);
  expect(refusal.message).toMatch(/partition public.t1 does not cover/);
  await db.sql(refusal.remedy.replace('Run: ', ''));
  await flow.once();
  await db.sql('update t set id = 2');
  expect(await flow.once()).toMatchObject([{ before: { id: 1 }, after: { id: 2, n: 1 } }]);
});

test('what was written to a partition while it was detached arrives', async () => {
  const { db, once, expectEqual } = await racedFlow(
    `${partitioned('primary key')}; insert into t values (1, 1), (2, 2)`,
  );
  await once();
  await db.sql(`alter table t detach partition t1; update t1 set id = 3 where id = 1;
    alter table t attach partition t1 for values from (0) to (5000)`);
  await once();
  await expectEqual();
});

test.each(['truncate t2', 'drop table t2'])(
  'the rows of a partition that was made while stopped go with "%s"',
  async (ddl) => {
    const { db, once, expectEqual } = await racedFlow(partitioned('primary key'));
    await once();
    await db.sql(
      'create table t2 partition of t for values from (5000) to (6000); insert into t values (1, 1), (5000, 1)',
    );
    await db.sql(ddl);
    await once();
    await expectEqual();
  },
);

test('a new, empty partition does not have a keyless table copied again', async () => {
  const full = (table: string) => `alter table ${table} replica identity full`;
  const db = await postgresDatabase(`${partitioned('')}; ${full('t')}; ${full('t1')}; insert into t values (1, 1)`);
  const { next } = await feed(db.url).start();
  await db.sql(`create table t2 partition of t for values from (5000) to (6000); ${full('t2')}`);
  expect(await next()).toEqual([]);
  await db.sql('insert into t values (5000, 2)');
  expect(brief(await next())).toEqual([['insert', { id: 5000, n: 2 }]]);
});

test('a partition that is attached during a copy is read after it, and does not start it over', async () => {
  const { db, flow, hooks, once, expectEqual } = await racedFlow(
    `create table older (id int primary key, n int not null); insert into older values (5000, 0);
     ${partitioned('primary key')}; insert into t select n, n from generate_series(1, 2000) n`,
    { chunk_bytes: 4096 },
  );
  hooks['before readChunk'] = async (nth) => {
    if (nth !== 4) return;
    await db.sql('alter table t attach partition older for values from (5000) to (6000)');
    const tracked = flow.session!.tables.get('public.t')!;
    const { table } = tracked;
    await flow.options.source.mark();
    await eventually(() => tracked.table !== table);
  };
  await once();
  await expectEqual();
  expect(flow.delivered).toBe(2001);
});
