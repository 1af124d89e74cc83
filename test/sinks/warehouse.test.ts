import { expect, test } from 'vitest';
import { tailrace as library } from '../../src/index.ts';
import { postgresDatabase, tailrace, uniqueName } from '../support/index.ts';
import { sinkContract } from './contract.ts';
import { warehouse, warehouseTarget } from './warehouse-target.ts';

sinkContract('A warehouse', warehouseTarget);

async function load(schema: string, options = {}) {
  const [source, db] = await Promise.all([postgresDatabase(schema), warehouse()]);
  const sinks = { out: { ...db.sink, type: 'clickhouse' as const, ...options } };
  const config = { name: uniqueName('flow'), source: { url: source.url }, sinks };
  const once = () => library(config).run({ once: true });
  await once();
  /** Runs statements on the source, and delivers what they did. */
  const change = async (sql: string) => (await source.sql(sql), once());
  const lines = async (sql: string) => (await db.run(`${sql} format CSV`)).replaceAll('"', '').split('\n').slice(0, -1);
  return { db, config, change, lines };
}

test('a date that ClickHouse would clamp turns its column to text, for old rows too', async () => {
  const { db, config, change, lines } = await load(`
    create table t (id int primary key, until timestamptz, cost numeric(6,2), f float4, raw bytea, ok bool);
    insert into t values (1, '2024-01-01 10:00+00', 1.5, 1e10, '\\x00', true)`);
  await change(
    `insert into t values (2, 'infinity', 2, 'NaN', null, false), (3, '9999-12-31 00:00+00', null, 0.1, '', null)`,
  );
  expect(await lines('select until from db.t order by id')).toEqual([
    '2024-01-01 10:00:00+00',
    'infinity',
    '9999-12-31 00:00:00+00',
  ]);
  expect(await db.types('t')).toMatchObject({ until: 'Nullable(String)', cost: 'Nullable(Decimal(6, 2))' });
  expect(await tailrace(['verify'], config)).toMatchObject({ code: 0 });
});

test('a key that turns to text leaves no row under its old spelling', async () => {
  const { change, lines } = await load(
    `create table t (until timestamptz primary key); insert into t values ('2024-01-01 10:00+00')`,
  );
  await change(`insert into t values ('infinity')`);
  expect(await lines('select until from db.t order by until')).toEqual(['2024-01-01 10:00:00+00', 'infinity']);
});

test('follows swapped names, a retype that no cast can follow, and changes to the key', async () => {
  const { db, change, lines } = await load(
    `create table t (id int primary key, a text, b text); insert into t values (1, 'a', 'bb')`,
  );
  await change('begin; alter table t rename a to x; alter table t rename b to a; alter table t rename x to b; commit');
  expect(await lines('select id, a, b from db.t')).toEqual(['1,bb,a']);
  await change('alter table t alter a type int using length(a)');
  await change(
    `alter table t alter id type bigint; alter table t rename id to key; insert into t values (5000000000, 'c', 3)`,
  );
  expect(await lines('select key, a, b from db.t order by key')).toEqual(['1,2,a', '5000000000,3,c']);
  await change('alter table t drop constraint t_pkey, add primary key (b); update t set key = 0');
  expect(await lines('select key, a, b from db.t order by b')).toEqual(['0,2,a', '0,3,c']);
  expect(await db.types('t')).toEqual({ key: 'Nullable(Int64)', a: 'Nullable(Int32)', b: 'String' });
});

test('copies again when one of its columns was dropped by hand', async () => {
  const { db, change, lines } = await load(
    `create table t (id int primary key, a text); insert into t values (1, 'a')`,
  );
  await db.run('alter table db.t__rows drop column a');
  await change(`insert into t values (2, 'b')`);
  expect(await lines('select * from db.t order by id')).toEqual(['1,a', '2,b']);
});

test('the history has every change, and outlives dropped and retyped columns', async () => {
  const { change, lines } = await load(
    `create table t (id int primary key, a text, n int); insert into t values (1, 'first', 1)`,
    { history: true },
  );
  await change(
    `update t set a = 'second'; update t set id = 2; insert into t values (3, 'brief', 3); delete from t where id = 3`,
  );
  await change(`alter table t drop a, alter n type boolean using n > 0`);
  expect(
    await lines('select _tailrace_operation, id, a, n from db.t__history final order by _tailrace_version'),
  ).toEqual([
    'read,1,first,1',
    'update,1,second,1',
    'delete,1,\\N,\\N',
    'update,2,second,1',
    'insert,3,brief,3',
    'delete,3,\\N,\\N',
    'read,2,\\N,t',
  ]);
  expect(await lines('select * from db.t')).toEqual(['2,true']);
});
