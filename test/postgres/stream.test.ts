import { describe, expect, test } from 'vitest';
import { TailraceError } from '../../src/index.ts';
import { sharedPostgres, startPostgres } from '../servers/postgres.ts';
import { cleanUp, eventually, owned, postgresDatabase, postgresSession, uniqueName } from '../support/index.ts';
import { brief, feed, largeText } from './feed.ts';

const ITEMS = 'create table items (id int primary key, stock int default 7, body text)';

describe.each([14, 18])('PostgreSQL %i', (version) => {
  test('copies, then streams each kind of change, and nothing that was rolled back', async () => {
    const server = await owned(startPostgres({ version }));
    const db = await postgresDatabase(
      `create table t (id int primary key, n int default 7, twice int generated always as (n * 2) stored);
       create table parts (id int primary key) partition by range (id);
       create table low partition of parts for values from (0) to (10);
       create table high partition of parts for values from (10) to (20);
       insert into t values (1, 1); insert into parts values (1)`,
      server,
    );
    const { first, next } = await feed(db.url).start();
    expect(brief(first)).toEqual([
      ['read', { id: 1 }],
      ['read', { id: 1, n: 1, twice: 2 }],
    ]);

    await db.sql('begin; insert into t values (9); rollback');
    await db.sql('begin; insert into t values (2, null); savepoint s; insert into t values (8); rollback to s; commit');
    await db.sql('update t set n = 5 where id = 1');
    expect(brief(await next())).toEqual([
      ['insert', { id: 2, n: null, twice: null }],
      ['update', { id: 1, n: 5, twice: 10 }],
    ]);

    await db.sql('update t set id = 3 where id = 2; delete from t where id = 1; update parts set id = 11');
    expect((await next()).map(({ table, op, before, after }) => [table, op, before, after])).toEqual([
      ['public.t', 'update', { id: 2 }, { id: 3, n: null, twice: null }],
      ['public.t', 'delete', { id: 1 }, undefined],
      ['public.parts', 'delete', { id: 1 }, undefined],
      ['public.parts', 'insert', undefined, { id: 11 }],
    ]);

    await db.sql('truncate t');
    expect(brief(await next())).toEqual([['truncate', undefined]]);
  });
});

test('resumes inside a transaction whose rows share their LSNs, with the same event ids', async () => {
  const db = await postgresDatabase(ITEMS);
  const flow = feed(db.url);
  await flow.once();
  await db.sql(`copy items (id) from program 'seq 60000'`);

  const attempted = new Map<unknown, string>();
  let calls = 0;
  const write = async (changes: Parameters<typeof brief>[0]) => {
    for (const { after, id } of changes) attempted.set(after!.id, id);
    await new Promise((resolve) => setTimeout(resolve, 120));
    if (++calls === 3) throw new Error('crash');
  };
  await expect(flow.once({ write })).rejects.toThrow('crash');
  const head = flow.changes.splice(0);
  const rest = await flow.once();

  expect(rest.length).toBeLessThan(60_000);
  expect(new Set([...head, ...rest].map(({ after }) => after!.id)).size).toBe(60_000);
  expect(new Set([...head, ...rest].map(({ id }) => id)).size).toBe(60_000);
  const repeated = rest.filter(({ after }) => attempted.has(after!.id));
  expect(repeated.length).toBeGreaterThan(0);
  expect(repeated.filter(({ after, id }) => attempted.get(after!.id) !== id)).toEqual([]);
});

test('a transaction that began first and commits last arrives last, also across a restart', async () => {
  const db = await postgresDatabase(ITEMS);
  const flow = feed(db.url);
  await flow.once();
  const slow = await db.session();
  await slow.sql('begin; insert into items values (1)');
  await db.sql('insert into items values (2)');
  expect((await flow.once()).map(({ after }) => after!.id)).toEqual([2]);
  await db.sql('insert into items values (3)');
  await slow.sql('commit');
  expect((await flow.once()).map(({ after }) => after!.id)).toEqual([3, 1]);
});

test('commits that lie back to back are each delivered once, wherever a restart falls', async () => {
  const db = await postgresDatabase(ITEMS, await owned(startPostgres()));
  const flow = feed(db.url);
  await flow.once();
  const sessions = await Promise.all([1, 2, 3, 4].map(() => db.session()));
  const rows = 1500;
  for (const [at, session] of sessions.entries()) {
    await session.sql(
      `begin; insert into items select ${at * rows} + n, 0, repeat('x', 300) from generate_series(1, ${rows}) n`,
    );
  }
  // Each commit record starts exactly where the one before it ends, as nothing else writes in between.
  for (const session of sessions) await session.sql('commit');

  let runs = 0;
  for (; flow.changes.length < sessions.length * rows; runs++) {
    const stopping = new AbortController();
    await flow.open({ write: () => stopping.abort() }).run({ signal: stopping.signal });
  }
  expect(runs).toBeGreaterThan(2);
  expect((await flow.once()).map(({ after }) => after!.id)).toEqual(
    Array.from({ length: sessions.length * rows }, (_, at) => at + 1),
  );
});

test('the slot never moves past a change that the sink has not taken, whatever comes after it', async () => {
  const db = await postgresDatabase(`${ITEMS}; create table other (body text)`);
  let release = () => {};
  let stuck = false;
  const write = () => new Promise<void>((resolve) => ((stuck = true), (release = resolve)));
  const flow = feed(db.url, { source: { tables: ['items'] }, write });
  const { next } = await flow.start();
  await db.sql('insert into items values (1)');
  const lsn = await db.value('select pg_current_wal_lsn()');
  await eventually(() => stuck);
  await db.sql(`insert into other select repeat('x', 100) from generate_series(1, 20000)`);

  const sender = `from pg_replication_slots join pg_stat_replication on pid = active_pid where slot_name = '${flow.slot}'`;
  const since = await db.value('select now()');
  await eventually(
    async () => (await db.value(`select reply_time > $1::timestamptz + '1s' ${sender}`, [since])) === 't',
  );
  expect(await db.value(`select confirmed_flush_lsn < $1 ${sender}`, [lsn])).toBe('t');
  release();
  expect(await next()).toHaveLength(1);
  await eventually(async () => (await db.value(`select confirmed_flush_lsn >= $1 ${sender}`, [lsn])) === 't');
});

test('an unchanged large value is taken from the old row, or re-read and labelled, or left out if its row is gone', async () => {
  const body = largeText();
  const db = await postgresDatabase(`${ITEMS}; create table whole (like items including all);
    alter table whole replica identity full;
    insert into items values (1, 0, '${body}'), (2, 0, '${body}'), (3, 0, '${body}'); insert into whole values (1, 0, '${body}')`);
  const flow = feed(db.url);
  await flow.once();
  await db.sql(`update whole set stock = 1; update items set stock = 1 where id = 1; update items set id = 20 where id = 2;
    update items set stock = 1 where id = 3; delete from items where id = 3`);
  expect(await flow.once()).toMatchObject([
    { before: { id: 1, stock: 0, body }, after: { id: 1, stock: 1, body }, reread: [] },
    { after: { id: 1, stock: 1, body }, reread: ['body'] },
    { before: { id: 2 }, after: { id: 20, stock: 0, body }, reread: ['body'] },
    { after: expect.toSatisfy((row) => !('body' in row) && row.stock === 1), reread: [] },
    { op: 'delete', before: { id: 3 } },
  ]);
});

test('a key that is stored out of line is never guessed', async () => {
  const key = largeText().slice(0, 2400);
  const db = await postgresDatabase(`create table t (id text primary key, n int); insert into t values ('${key}', 0)`);
  const flow = feed(db.url);
  await flow.once();
  await db.sql('update t set n = 1');
  expect(brief(await flow.once())).toEqual([['update', { id: key, n: 1 }]]);
});

test('values do not depend on what the role or the database has set', async () => {
  const db =
    await postgresDatabase(`create table t (id int primary key, day date, gap interval, ratio float8, raw bytea,
    at timestamptz, price money, kind regclass)`);
  const settings = [
    "datestyle = 'SQL, DMY'",
    'intervalstyle = sql_standard',
    'extra_float_digits = -3',
    'bytea_output = escape',
    "timezone = 'Asia/Kolkata'",
    'search_path = public',
    'statement_timeout = 1',
    'default_transaction_isolation = serializable',
  ];
  for (const setting of settings) await db.sql(`alter database ${db.name} set ${setting}`);
  const insert = (id: number) =>
    db.sql(
      `insert into t values (${id}, '2024-03-04', '-1 day -2 hours', 0.1::float8 + 0.2, '\\x00ff', '2024-03-04 05:06:07.000001+00', 1.5, 't')`,
    );
  await insert(1);
  const { first, next } = await feed(db.url).start();
  await insert(2);
  const row = {
    day: '2024-03-04',
    gap: 'P-1DT-2H',
    ratio: 0.30000000000000004,
    raw: Buffer.from([0, 255]),
    at: '2024-03-04T05:06:07.000001Z',
    price: '$1.50',
    kind: 'public.t',
  };
  expect([...first, ...(await next())].map(({ after }) => after)).toEqual([
    { id: 1, ...row },
    { id: 2, ...row },
  ]);
});

test('a LATIN1 database arrives as the same text, and SQL_ASCII is refused', async () => {
  const server = await sharedPostgres();
  const admin = await postgresSession(server.url);
  const create = async (encoding: string) => {
    const name = uniqueName('db');
    await admin.sql(`create database ${name} template template0 encoding '${encoding}'`);
    cleanUp(() => eventually(() => admin.sql(`drop database ${name} with (force)`)));
    return Object.assign(new URL(server.url), { pathname: name }).href;
  };
  const url = await create('LATIN1');
  const { sql } = await postgresSession(url);
  await sql(`set client_encoding = utf8`);
  await sql(`create table "café" ("clé" text primary key); insert into "café" values ('é')`);
  const flow = feed(url);
  const copied = await flow.once();
  await sql(`insert into "café" values ('ñ')`);
  expect([...copied, ...(await flow.once())].map(({ table, after }) => [table, after])).toEqual([
    ['public.café', { clé: 'é' }],
    ['public.café', { clé: 'ñ' }],
  ]);
  await expect(feed(await create('SQL_ASCII')).once()).rejects.toThrow(/SQL_ASCII/);
});

test("a new partition's padding is not taken for NULLs in the old row", async () => {
  const db = await postgresDatabase(`create table t (id int primary key, note text) partition by list (id);
    create table one partition of t for values in (1);
    alter table t replica identity full; alter table one replica identity full; insert into t values (1, 'a')`);
  const flow = feed(db.url);
  await flow.once();
  await db.sql(`delete from t`);
  await db.sql(`create table two partition of t for values in (2); insert into t values (2, 'b'); delete from t`);
  expect(brief(await flow.once())).toEqual([
    ['delete', { id: 1, note: 'a' }],
    ['insert', { id: 2, note: 'b' }],
    ['delete', { id: 2 }],
  ]);
});

test('an excluded column reaches no sink, not even after a rename', async () => {
  const db = await postgresDatabase(`create table users (id int primary key, password text, name text);
    alter table users replica identity full; insert into users values (1, 'hunter2', 'a')`);
  const flow = feed(db.url, { source: { exclude_columns: ['*.Password'] } });
  const seen = await flow.once();
  await db.sql(`update users set name = 'b'`);
  await db.sql(`alter table users rename password to passing; update users set name = 'c'`);
  await db.sql(`alter table users rename passing to secret; update users set name = 'd'`);
  seen.push(...(await flow.once()));
  await db.sql(`update users set name = 'e'`);
  seen.push(...(await flow.once()));
  expect(JSON.stringify([seen, flow.warnings])).not.toContain('hunter2');
  expect(seen.filter(({ op }) => op === 'update').map(({ after }) => after!.name)).toEqual(['b', 'c', 'd', 'e']);
});

test('a sink that throws is stopped with nothing skipped, and one that is unavailable is waited for', async () => {
  const db = await postgresDatabase(ITEMS);
  const flow = feed(db.url);
  await flow.once();
  await db.sql('insert into items values (1)');
  const broken = () => Promise.reject(new Error('no room'));
  await expect(flow.once({ write: broken })).rejects.toMatchObject({
    message: expect.stringContaining('no room'),
    remedy: expect.stringMatching(/keeps .* of WAL/),
  });
  let outages = 2;
  const write = () => outages-- > 0 && Promise.reject(new TailraceError('unavailable', 'down'));
  expect(await flow.once({ write })).toHaveLength(1);
});
