import { describe, expect, test } from 'vitest';
import { tailrace } from '../../src/index.ts';
import { eventually, postgresDatabase, uniqueName } from '../support/index.ts';
import { brief, feed } from './feed.ts';

test('rows keep the layout that they had, however far the catalog has moved on', async () => {
  const db = await postgresDatabase('create table t (id int primary key)');
  const flow = feed(db.url);
  await flow.once();
  await db.sql(`alter table t add a text; insert into t values (1, 'a')`);
  await db.sql(`alter table t add b text; insert into t values (2, 'a', 'b')`);
  expect(brief(await flow.once())).toEqual([
    ['insert', { id: 1, a: 'a' }],
    ['insert', { id: 2, a: 'a', b: 'b' }],
  ]);

  await db.sql(`alter table t add brief int; insert into t (id, brief) values (3, 3); alter table t drop brief`);
  expect(brief(await flow.once())[0]).toEqual(['insert', { id: 3, a: null, b: null, brief: 3 }]);
});

test('a table that matches a glob later, or is added to the config, is copied and streamed', async () => {
  const db = await postgresDatabase(
    `create schema billing; create table extra (id int primary key); insert into extra values (1)`,
  );
  const flow = feed(db.url, { source: { tables: ['billing.*'] } });
  const { next, stop } = await flow.start();
  await db.sql('create table billing.late (id int); insert into billing.late values (1)');
  expect(await next()).toEqual([]);
  expect(flow.warnings.join()).toMatch(/billing.late has no replica identity/);
  await db.sql('update billing.late set id = 2; alter table billing.late add primary key (id)');
  expect(brief(await next())).toEqual([['read', { id: 2 }]]);
  await db.sql('insert into billing.late values (3)');
  expect(brief(await next())).toEqual([['insert', { id: 3 }]]);
  await stop();
  expect(await flow.once({ source: { tables: ['billing.*', 'extra'] } })).toMatchObject([
    { table: 'public.extra', op: 'read' },
  ]);
});

test('a table that is not ready stops a restart only if it is named, or was captured', async () => {
  const db = await postgresDatabase('create table a (id int primary key)');
  const flow = feed(db.url);
  await flow.once();
  await db.sql('create table late (id int); insert into a values (1)');
  expect(brief(await flow.once())).toEqual([['insert', { id: 1 }]]);
  expect(flow.warnings.join()).toMatch(/public.late has no replica identity/);
  await expect(flow.once({ source: { tables: ['a', 'late'] } })).rejects.toThrow(/public.late has no replica identity/);
  await db.sql('alter table a drop constraint a_pkey');
  // The first try takes it out of the publication.
  for (let tries = 0; tries < 2; tries++) await expect(flow.once()).rejects.toThrow(/public.a has no replica identity/);
});

test('a lock on a newly matching table holds up that table and "wait", and no other', async () => {
  const db = await postgresDatabase('create table a (id int primary key)');
  const flow = feed(db.url);
  await flow.once();
  await db.sql('create table late (id int primary key); insert into late values (1)');
  const locker = await db.session();
  await locker.sql('begin; lock table late');
  const running = flow.once();
  await db.sql('insert into a values (2)');
  await eventually(() => flow.changes.length > 0);
  expect(flow.warnings).toEqual([expect.stringMatching(/public.late cannot be published while/)]);
  await locker.sql('rollback');
  expect(brief(await running)).toEqual([
    ['insert', { id: 2 }],
    ['read', { id: 1 }],
  ]);
});

test('a row written by a transaction that was open when its table was added is not lost', async () => {
  const db = await postgresDatabase('create table a (id int primary key); create table b (id int primary key)');
  const flow = feed(db.url);
  await flow.once({ source: { tables: ['a'] } });
  const open = await db.session();
  await open.sql('begin; insert into b values (1)');
  const running = flow.once();
  await eventually(
    async () => (await db.value(`select count(*) from pg_publication_tables where tablename = 'b'`)) === '1',
  );
  await db.sql('insert into a values (7)');
  await eventually(() => flow.changes.length > 0);
  await open.sql('insert into b values (2); commit');
  expect(new Set((await running).map(({ after }) => after!.id))).toEqual(new Set([7, 1, 2]));
});

test("a table that loses its identity leaves the publication, so the application's updates work again", async () => {
  const db = await postgresDatabase('create table t (id int primary key); insert into t values (1)');
  const flow = feed(db.url);
  const { running } = await flow.start();
  await db.sql('alter table t drop constraint t_pkey');
  await expect(running).rejects.toThrow(/no replica identity/);
  await db.sql('update t set id = 2; alter table t add primary key (id)');
  expect(brief(await flow.once())).toEqual([['read', { id: 2 }]]);
});

test('a table that turned up unready does not stop a reconnection', async () => {
  const db = await postgresDatabase('create table t (id int primary key)');
  const flow = feed(db.url);
  const { next } = await flow.start();
  await db.sql('create table scratch (id int)');
  await next();
  await db.sql('select pg_terminate_backend(active_pid) from pg_replication_slots where slot_name = $1', [flow.slot]);
  await db.sql('insert into t values (1)');
  expect(brief(await next())).toEqual([['insert', { id: 1 }]]);
});

test('a table that is dropped just as it is being published stops nothing', async () => {
  const db = await postgresDatabase('create table t (id int primary key); create table brief (id int primary key)');
  const migration = await db.session();
  await migration.sql('begin; insert into t values (1); drop table brief');
  const running = feed(db.url).once();
  const waiting = `select count(*) from pg_stat_activity
    where datname = current_database() and wait_event = 'relation' and query like 'CREATE PUBLICATION%'`;
  await eventually(async () => (await db.value(waiting)) === '1');
  await migration.sql('commit');
  expect(brief(await running)).toEqual([['read', { id: 1 }]]);
});

const SHOP = `
  create type mood as enum ('sad', 'fine');
  create table t (id int primary key, n bigint, mood mood, moods mood[]) partition by range (id);
  create table t1 partition of t for values from (0) to (10);
  create table t2 partition of t for values from (10) to (20);
  create table u (id int primary key, n bigint, label text);
  insert into t values (1, 1, 'sad', '{sad}'), (11, 11, 'fine', null); insert into u values (1, 1, 'one'), (2, 2, 'two')`;

const SILENT_CHANGES = {
  'a column with a default': 'alter table u add c int default 7; alter table t add c int default 8',
  'a column with a volatile default': 'alter table u add d float8 default random()',
  'a rewrite that keeps the type': 'alter table u alter n type bigint using n + 100',
  'a renamed enum label': `alter type mood rename value 'sad' to 'blue'`,
  'an attached partition': `create table t3 (like t including all); insert into t3 (id) values (21);
    alter table t attach partition t3 for values from (20) to (30)`,
  'a truncated partition': 'truncate t1',
  'a dropped partition': 'drop table t2',
  'a table swapped for another': `create table fresh (like u including all); insert into fresh (id, n) values (2, 20), (3, 30);
    alter table u rename to old; alter table fresh rename to u; insert into old (id) values (99)`,
  'a column dropped and added again': `alter table u drop label; alter table u add label text; insert into u (id, label) values (4, 'four')`,
  'two columns that swap names': `alter table u rename n to x; update u set x = 5 where id = 3; alter table u rename c to n; alter table u rename x to c`,
  'a dropped column, a write, and then a volatile default': `alter table u drop d; update u set n = 6 where id = 3;
    alter table u add e float8 default random()`,
  'a table that was out of the publication': `do $$ declare p text := (select pubname from pg_publication); begin
    execute format('alter publication %I drop table u', p); commit; update u set label = 'unseen'; commit;
    execute format('alter publication %I add table u', p); end $$`,
};

describe.each(['running', 'stopped'])('changes with no row events reach a replica while Tailrace is %s', (state) => {
  test('one after the other', async () => {
    const [db, replica] = await Promise.all([postgresDatabase(SHOP), postgresDatabase()]);
    const sinks = { out: { type: 'postgres', url: replica.url } } as const;
    const app = tailrace({ name: uniqueName('ddl'), source: { url: db.url, tables: ['t', 'u'] }, sinks });
    const stopping = new AbortController();
    const running = state === 'running' ? app.run({ signal: stopping.signal }) : undefined;
    const catchUp = () => (running ? Promise.race([running, app.wait()]) : app.run({ once: true }));
    try {
      await catchUp();
      for (const [change, statements] of Object.entries(SILENT_CHANGES)) {
        await db.sql(statements);
        await catchUp();
        for (const rows of ['select * from t order by id', 'select * from u order by id']) {
          expect(await replica.sql(rows), change).toEqual(await db.sql(rows));
        }
      }
    } finally {
      stopping.abort();
      await running;
    }
  });
});

test('what changes no value sends nothing', async () => {
  const db = await postgresDatabase(SHOP);
  const { next } = await feed(db.url).start();
  for (const statement of [
    'vacuum full u',
    'alter table u add note text',
    `alter table u alter note set default 'x'`,
    'create index on u (n)',
    `alter type mood add value 'glad'`,
    'create table t3 partition of t for values from (20) to (30)',
    'analyze',
  ]) {
    await db.sql(statement);
    expect(await next(), statement).toEqual([]);
  }
});

test('a user can be told in place of the copy', async () => {
  const db = await postgresDatabase(SHOP);
  const flow = feed(db.url, { sink: { copy: 'initial' } });
  const { app, next } = await flow.start();
  await db.sql('alter table u add c int default 7');
  expect(await next()).toEqual([]);
  expect(flow.warnings).toEqual([expect.stringMatching(/column c was added.*tailrace backfill out public\.u/)]);
  await app.backfill('out', ['u']);
  expect(flow.changes.map(({ after }) => after!.c)).toEqual([7, 7]);
});
