import { describe, expect, test } from 'vitest';
import { tailrace as library } from '../../src/index.ts';
import { cleanUp, eventually, faultyProxy, postgresDatabase, tailrace, uniqueName } from '../support/index.ts';

/** A source, a replica, and `sync`, which delivers all that is committed and then compares table `t`. */
async function replicate(schema: string, { existing = '', options = {} } = {}) {
  const [source, replica] = await Promise.all([postgresDatabase(schema), postgresDatabase(existing)]);
  const sinks = { copy: { type: 'postgres' as const, url: replica.url, ...options } };
  const config = { name: uniqueName('flow'), source: { url: source.url }, sinks };
  const app = library(config);
  const once = () => app.run({ once: true });
  const sync = async (columns = '*') => {
    await once();
    const rows = `select ${columns} from t order by row(${columns === '*' ? 't.*' : columns})::text`;
    const sorted = async (db: typeof source) =>
      (await db.sql(rows)).map((row) => JSON.stringify(row, Object.keys(row).toSorted())).toSorted();
    expect(await sorted(replica)).toEqual(await sorted(source));
  };
  const types = async () => {
    const rows = await replica.sql(`
      select attname, format_type(atttypid, atttypmod) from pg_attribute
      where attrelid = 't'::regclass and attnum > 0 and not attisdropped`);
    return Object.fromEntries(rows.map(Object.values));
  };
  return { source, replica, config, app, once, sync, types };
}

const SIMPLE = `create table t (id int primary key, a text, b text); insert into t values (1, 'a1', 'b1'), (2, 'a2', 'b2')`;

describe('tables and types', () => {
  test('types that the replica lacks become text, and all values verify', async () => {
    const { source, config, sync, types } = await replicate(`
      create type mood as enum ('sad', 'ok'); create domain price as numeric(8,2); create type pair as (a int, b text);
      create extension citext;
      create table t (
        id mood primary key, moods mood[], cost price, p pair, mail citext, rel regclass, code char(4), bits bit(3),
        doc json, span tstzrange, raw bytea, f float8, n numeric, at timestamptz, spot point, grid int[][], v varchar(3))`);
    const row = (id: string) => `
      insert into t values ('${id}', '{sad,NULL}', 1.5, '(1,"x y")', 'A@b', 't', 'ab', '101', '{"a": 1,  "a": 2}',
        '[2020-01-01,)', '\\x00ff', 0.30000000000000004, 'NaN', '0044-03-15 10:00+00 BC', '(1,2)', '[0:1]={1,2}', 'abc')`;
    await source.sql(row('sad'));
    await sync(`id, moods, cost, p, mail, code, bits, doc, span, raw, f, n, at, spot, grid, v`);
    await source.sql(row('ok'));
    await sync(`id, moods, cost, p, mail, code, bits, doc, span, raw, f, n, at, spot, grid, v`);
    expect(await types()).toMatchObject({
      id: 'text',
      moods: 'text[]',
      cost: 'numeric(8,2)',
      p: 'text',
      mail: 'text',
      rel: 'text',
      code: 'character(4)',
      bits: 'bit(3)',
      doc: 'json',
      span: 'tstzrange',
      v: 'character varying(3)',
    });
    expect(await tailrace(['verify'], config)).toMatchObject({ code: 0 });
  });

  test('odd names stay names, in the schema that is asked for', async () => {
    const name = `"a ""b""; $1'"`;
    const { source, replica, once } = await replicate(
      `create table ${name} (${name} int primary key, "t" text, "select" text)`,
      {
        options: { schema: 'Read Model' },
      },
    );
    await once();
    await source.sql(
      `insert into ${name} values (1, 'x', 'y'), (2, 'x', 'y'); update ${name} set ${name} = ${name} + 2; delete from ${name} where ${name} = 3`,
    );
    await once();
    expect(await replica.sql(`table "Read Model".${name}`)).toEqual(await source.sql(`table ${name}`));
  });

  test('a keyless table keeps the right number of equal rows', async () => {
    const { source, sync } = await replicate(`
      create table t (n numeric, doc json, note text); alter table t replica identity full;
      insert into t select 1.0, '{}', null from generate_series(1, 4); insert into t values (1.00, '{}', null), (1.0, '{}', '')`);
    await sync();
    await source.sql(`
      delete from t where ctid in ('(0,1)', '(0,5)'); update t set note = 'x' where ctid = '(0,2)';
      update t set note = 'y' where note = 'x'; insert into t values (2, 'null', null), (2, 'null', null)`);
    await sync();
  });

  test('rows that swap a deferrable key both survive', async () => {
    const { source, sync } = await replicate(`
      create table t (id int primary key deferrable, a text); alter table t replica identity full;
      insert into t values (1, 'one'), (2, 'two')`);
    await sync();
    await source.sql('update t set id = 3 - id');
    await sync();
  });

  test('generated columns arrive', async () => {
    const { source, sync } = await replicate(
      'create table t (id int generated always as identity primary key, a int, twice int generated always as (a * 2) stored); insert into t (a) values (1)',
    );
    await sync();
    await source.sql('insert into t (a) values (2); update t set a = 5 where id = 1');
    await sync();
  });
});

describe('schema changes', () => {
  test(`swapped names keep their values, and the user's columns and indexes survive`, async () => {
    const { source, replica, sync } = await replicate(SIMPLE);
    await sync();
    await replica.sql(`alter table t add mine text; update t set mine = 'm' || id; create index by_a on t (a, mine)`);
    await source.sql(`
      begin; alter table t rename a to x; alter table t rename b to a; alter table t rename x to b;
      alter table t rename id to key; update t set key = 3 where key = 1; commit`);
    await sync('key, a, b');
    expect(await replica.sql('select key, mine from t order by 1')).toEqual([
      { key: '2', mine: 'm2' },
      { key: '3', mine: 'm1' },
    ]);
    expect(await replica.value(`select pg_get_indexdef('by_a'::regclass)`)).toContain('(b, mine)');

    await source.sql('alter table t drop a, drop b');
    await sync('key');
    expect(await replica.sql('select * from t where key = 2')).toEqual([{ key: '2', dropped_1: null, mine: 'm2' }]);
    expect(await replica.value(`select pg_get_indexdef('by_a'::regclass)`)).toContain('(dropped_1, mine)');
  });

  test('a column that is dropped and added again does not keep its old values', async () => {
    const { source, sync } = await replicate(SIMPLE);
    await sync();
    await source.sql('alter table t drop a; alter table t add a text');
    await sync();
  });

  test('a retype that no cast can follow is copied again, for a key too', async () => {
    const { source, sync, types } = await replicate(SIMPLE);
    await sync();
    await source.sql('alter table t alter a type int using length(a)');
    await sync();
    await source.sql('alter table t alter id type uuid using md5(id::text)::uuid');
    await sync();
    expect(await types()).toEqual({ id: 'uuid', a: 'integer', b: 'text' });
  });

  test('follows the key to another column, and to a new one', async () => {
    const { source, sync } = await replicate(SIMPLE);
    await sync();
    await source.sql(`
      alter table t drop constraint t_pkey, add primary key (a); alter table t alter id drop not null;
      insert into t values (1, 'a3', null), (null, 'a4', null)`);
    await sync();
    await source.sql(`alter table t drop constraint t_pkey, add serial_no serial primary key; update t set a = 'same'`);
    await sync();
  });

  test(`never writes over a user's column that has the name of a new one`, async () => {
    const { source, replica, once, sync } = await replicate(SIMPLE);
    await sync();
    await replica.sql(`alter table t add c text default 'mine', add d text`);
    await source.sql(`alter table t add c text, add d text; update t set c = 'c', d = 'd'`);
    await expect(once()).rejects.toThrow('has its own of that name');
    await replica.sql('alter table t rename c to own_c');
    await sync('id, c, d');
    expect(await replica.sql('select distinct own_c from t')).toEqual([{ own_c: 'mine' }]);
  });

  test('a view in the way of a retype is named, and kept', async () => {
    const { source, replica, once, sync } = await replicate(SIMPLE);
    await sync();
    await replica.sql('create view report as select id from t');
    await source.sql('alter table t alter id type bigint');
    await expect(once()).rejects.toThrow(/must become bigint.*report/);
    await replica.sql('drop view report');
    await sync();
  });
});

describe('tables that are there already', () => {
  test('one is taken over, with its wider types and its own columns', async () => {
    const existing = `create table t (a text, id bigint, mine int); insert into t values ('old', 1, 7), ('stray', 9, 9)`;
    const { replica, sync, types } = await replicate(SIMPLE, { existing });
    await sync('id, a, b');
    expect(await types()).toEqual({ id: 'bigint', a: 'text', b: 'text', mine: 'integer' });
    expect(await replica.value('select mine from t where id = 1')).toBe('7');
  });

  test(`one that was made from the source's own DDL takes the values of its identity column`, async () => {
    const existing = 'create table t (id int generated always as identity primary key, a text)';
    const { source, sync } = await replicate(`${existing}; insert into t (a) values ('a')`, { existing });
    await sync();
    await source.sql(`update t set a = 'b'; insert into t (a) values ('c'); update t set id = default where id = 1`);
    await sync();
  });

  test('one that would round a value is refused, with the fix', async () => {
    const { once } = await replicate('create table t (id int primary key, n numeric(8,4))', {
      existing: 'create table t (id int primary key, n numeric(8,2))',
    });
    await expect(once()).rejects.toMatchObject({ remedy: expect.stringContaining('TYPE numeric(8,4)') });
  });

  test(`the source's own tables are refused, and so is a schema that it would capture`, async () => {
    const { source, config } = await replicate(SIMPLE);
    for (const options of [{}, { schema: 'copy' }]) {
      const sinks = { copy: { type: 'postgres' as const, url: source.url, ...options } };
      await expect(library({ ...config, sinks }).run({ once: true })).rejects.toThrow('that is the source database');
    }
  });

  test('two source tables never share one', async () => {
    const { once } = await replicate(`${SIMPLE}; create schema other; create table other.t (id int primary key)`, {
      options: { schema: 'merged' },
    });
    await expect(once()).rejects.toThrow(/it is the copy that .* keeps of/);
  });
});

describe(`the user's constraints`, () => {
  test('rows may swap a unique value, and children follow their parents', async () => {
    const { source, replica, sync } = await replicate(`${SIMPLE}; create table child (id int primary key, parent int)`);
    await sync();
    await replica.sql('create unique index on t (a); alter table child add foreign key (parent) references t');
    await source.sql(`
      begin; insert into child values (1, 1);
      update t set a = 'spare' where id = 1; update t set a = 'a1' where id = 2; update t set a = 'a2' where id = 1;
      insert into t values (3); insert into child values (2, 3); commit`);
    await sync();
    expect(await replica.value('select count(*) from child')).toBe('2');

    await source.sql(
      'begin; truncate t, child; insert into child values (3, null); insert into t values (4); insert into child values (4, 4); commit',
    );
    await sync();
    expect(await replica.sql('select id from child order by id')).toEqual([{ id: '3' }, { id: '4' }]);
  });

  test('a cascade, which would take rows that the source keeps, is refused with the fix', async () => {
    const { source, replica, once, sync } = await replicate(`
      create table shelf (id int primary key); insert into shelf values (1);
      create table box (id int primary key, shelf int); insert into box values (1, 1);
      create table t (id int primary key, box int); insert into t values (1, 1)`);
    await sync();
    await replica.sql(`alter table box add foreign key (shelf) references shelf on delete cascade;
      alter table t add foreign key (box) references box on delete cascade`);
    await source.sql('insert into shelf values (2); update box set shelf = 2; delete from shelf where id = 1');
    for (const table of ['box', 't']) {
      const { remedy } = await once().then(
        () => expect.unreachable(`${table} is not refused`),
        (error) => error,
      );
      await replica.sql(/ALTER.*;/.exec(remedy)![0]);
    }
    await sync();
  });

  test('a deferred constraint that fails the commit stops the sink too', async () => {
    const { source, replica, once } = await replicate(SIMPLE);
    await once();
    await replica.sql('alter table t add unique (a) deferrable initially deferred');
    await source.sql(`insert into t values (3, 'a1')`);
    await expect(once()).rejects.toMatchObject({ code: 'rejected', message: expect.stringContaining('(a)=(a1)') });
  });

  const REFUSED = `insert into t select n, case n when 150 then 'rude' end from generate_series(3, 300) n`;
  const POLITE = `alter table t add constraint polite check (a <> 'rude')`;

  test('a rejected row stops the sink, naming table, key and reason, and is not lost', async () => {
    const { source, replica, config, sync } = await replicate(SIMPLE);
    await sync();
    await replica.sql(POLITE);
    await source.sql(REFUSED);
    const { code, stderr } = await tailrace(['run', '--once'], config);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/public\.t \(id=150\).*polite/)]);
    expect(await replica.value('select count(*) from t')).toBe('2');
    await replica.sql('alter table t drop constraint polite');
    await sync();
  });

  test('or it is parked, in the transaction of the rows around it', async () => {
    const { source, replica, once } = await replicate(SIMPLE, { options: { on_reject: 'park' } });
    await once();
    await replica.sql(POLITE);
    await source.sql(REFUSED);
    await once();
    expect(await replica.value('select count(*) from t')).toBe('299');
    expect(
      await replica.sql('select source_table, operation, key, reason, after from tailrace.parked_changes'),
    ).toEqual([
      {
        source_table: 'public.t',
        operation: 'insert',
        key: 'id=150',
        reason: expect.stringContaining('polite'),
        after: '{"id":"150","a":"rude","b":null}',
      },
    ]);
  });
});

test('a commit whose answer is lost is not applied twice, even without a key', async () => {
  const { source, replica, config } = await replicate('create table t (n int); alter table t replica identity full');
  const proxy = await faultyProxy(replica.url);
  const app = library({ ...config, sinks: { copy: { type: 'postgres', url: proxy.url } } });
  const stop = new AbortController();
  const running = app.run({ signal: stop.signal });
  cleanUp(() => (stop.abort(), running));
  await eventually(() => app.wait());
  // The commit takes long enough for the connection to be cut while it runs.
  await replica.sql(`
    create function slow() returns trigger language plpgsql as 'begin perform pg_advisory_xact_lock(1); return null; end';
    create constraint trigger slow after insert on t initially deferred for each row execute function public.slow();
    select pg_advisory_lock(1)`);
  await source.sql('insert into t values (1)');
  await eventually(
    async () =>
      (await replica.value(
        `select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'advisory'`,
      )) === '1',
  );
  proxy.refuse();
  proxy.cut();
  await replica.sql('select pg_advisory_unlock(1)');
  await eventually(async () => (await replica.value('select count(*) from t')) === '1');
  proxy.heal();
  await source.sql('insert into t values (2)');
  await eventually(() => app.wait());
  expect(await replica.sql('select n from t order by n')).toEqual([{ n: '1' }, { n: '2' }]);
});

test(`in the source's own database, one checkpoint does not cause the next`, async () => {
  const db = await postgresDatabase(SIMPLE);
  const app = library({
    name: uniqueName('flow'),
    source: { url: db.url, tables: ['public.*'] },
    sinks: { copy: { type: 'postgres', url: db.url, schema: 'copy' } },
  });
  const stop = new AbortController();
  const running = app.run({ signal: stop.signal });
  cleanUp(() => (stop.abort(), running));
  await eventually(() => app.wait());
  await db.sql(`update public.t set a = 'new'`);
  await app.wait();
  expect(await db.sql('select distinct a from copy.t')).toEqual([{ a: 'new' }]);

  // With an echo, the checkpoint would never be the same for long.
  const lastSave = () => db.value('select max(xmin::text::bigint) from tailrace.checkpoints');
  await eventually(async () => {
    const before = await lastSave();
    await db.sql('select pg_sleep(1.2)');
    return (await lastSave()) === before;
  });
});
