import { expect, test } from 'vitest';
import { eventually, postgresDatabase, startTailrace, tailrace } from '../support/index.ts';
import { appOf, running } from './running.ts';
import { searchServer } from './search-server.ts';

const ITEMS = `create table items (id int primary key, title text);
  insert into items select id, 'Item ' || id from generate_series(1, 2000) id`;

async function shop(schema = ITEMS) {
  const [db, server] = await Promise.all([postgresDatabase(schema), searchServer()]);
  const configOf = (sink: object = {}) => ({
    name: server.name,
    source: { url: db.url },
    sinks: { out: { ...server.sink, ...sink } },
  });
  return { ...server, sql: db.sql, configOf, alias: `${server.name}.public.items` };
}

test('a rebuild swaps the alias with no moment in which a row is missing', async () => {
  const { sql, configOf, call, alias, behind, search } = await shop();
  const config = configOf({ chunk_bytes: 16_384 });
  const { arrived } = await running(config);
  const rebuild = startTailrace(['backfill', 'out', '--rebuild'], config);
  let turn = 0;
  const counts = new Set<number>();
  while (rebuild.running()) {
    await sql(`update items set title = 'turn ${++turn}' where id = 1`);
    // A search that is under way on the old index may fail at the swap, but none sees a part of the rows.
    await call('GET', `/${alias}/_count`).then(
      ({ count }) => counts.add(count),
      () => {},
    );
  }
  expect(await rebuild.exited).toMatchObject({ code: 0 });
  await arrived();
  expect([...counts]).toEqual([2000]);
  expect(await behind(alias)).toBe(`${alias}-2`);
  expect(await search(alias, { term: { id: 1 } })).toEqual([{ id: 1, title: `turn ${turn}` }]);
});

test('wait refreshes only the indexes that were written to, and still notices one that is deleted', async () => {
  const { sql, configOf, call, search, name } = await shop(`create table busy (id int primary key);
    create table idle (id int primary key); insert into idle values (1)`);
  const settings = { refresh_interval: -1 };
  const [busy, idle] = [`${name}.busy`, `${name}.idle`];
  const { arrived } = await running(
    configOf({ indexes: { [busy]: { table: 'busy', settings }, [idle]: { table: 'idle', settings } } }),
  );
  const refreshes = async () => (await call('GET', `/${idle}/_stats/refresh`))._all.primaries.refresh.external_total;
  const before = await refreshes();
  await sql('insert into busy values (1)');
  await arrived();
  expect(await search(busy)).toEqual([{ id: 1 }]);
  expect(await refreshes()).toBe(before);
  await call('DELETE', `/${idle}-1`);
  await arrived();
  expect(await search(idle)).toEqual([{ id: 1 }]);
});

test('a rebuild that is killed goes on at the next start', async () => {
  const { configOf, alias, behind, search, call } = await shop();
  await appOf(configOf()).run({ once: true });
  const rebuild = startTailrace(['backfill', 'out', '--rebuild'], configOf({ chunk_bytes: 8192, copy_rate: 100 }));
  await eventually(async () => (await call('GET', `/${alias}-2/_doc/1`)).found);
  await rebuild.kill();
  expect(await search(alias)).toHaveLength(2000);
  await appOf(configOf()).run({ once: true });
  expect([await behind(alias), (await search(alias)).length]).toEqual([`${alias}-2`, 2000]);
});

test('a refused row stops the sink and is not skipped; a corrected mapping mends it', async () => {
  const { sql, configOf, name, search } = await shop('create table items (id int primary key, title text)');
  const mapped = (type: string) =>
    configOf({ indexes: { [name]: { table: 'items', mappings: { properties: { title: { type } } } } } });
  await appOf(mapped('long')).run({ once: true });
  await sql(`insert into items values (1, '10'), (2, 'ten'), (3, '30')`);
  const { code, stderr } = await tailrace(['run', '--once'], mapped('long'));
  expect([code, stderr]).toEqual([1, expect.stringContaining('public.items (id=2)')]);
  await appOf(mapped('keyword')).run({ once: true });
  expect((await search(name)).map(({ title }) => title)).toEqual(['10', 'ten', '30']);
});

test('tables with odd names, composite keys and a changed type keep their rows', async () => {
  const { sql, configOf, name, search } = await shop(
    `create table "Order Lines" (id int, sku text, size int, primary key (id, sku));
     insert into "Order Lines" values (1, 'a', 7), (2, 'b', 8)`,
  );
  const { app, arrived } = await running(configOf());
  await sql(
    `alter table "Order Lines" alter size type text; update "Order Lines" set size = 'XL', sku = 'c' where id = 2`,
  );
  await arrived();
  const alias = `${name}.public.order_lines`;
  expect(await search(alias, { match: { size: 'xl 7' } })).toEqual([
    { id: 1, sku: 'a', size: '7' },
    { id: 2, sku: 'c', size: 'XL' },
  ]);
  expect((await app.verify()).out).toMatchObject({ equal: true });
});
