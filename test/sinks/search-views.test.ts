import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { doctor } from '../../src/app/doctor/index.ts';
import { sharedMariadb } from '../servers/mariadb.ts';
import { eventually, type MysqlDatabase, mysqlDatabase, postgresDatabase, tailrace } from '../support/index.ts';
import { appOf, running } from './running.ts';
import { searchServer } from './search-server.ts';

const view = (more = '') => `
  create or replace view product_search as
  select p.id, p.name, p.category_id, c.name as category,
    (select sum(stars) from reviews r where r.product_id = p.id) as stars ${more}
  from products p join categories c on c.id = p.category_id
  where p.name <> 'hidden' and c.name <> 'hidden'`;

const SCHEMA = `
  create table categories (id int primary key, name text);
  create table products (id int primary key, name text, category_id int);
  create table reviews (id int primary key, product_id int, stars int);
  create index reviews_by_product on reviews (product_id);
  insert into categories values (1, 'tools'), (2, 'toys'), (3, 'hidden');
  insert into products values (1, 'saw', 1), (2, 'axe', 1), (3, 'kite', 2), (4, 'hidden', 2), (5, 'gem', 3);
  insert into reviews values (1, 1, 5), (2, 1, 3), (3, 3, 4);
  ${view()}`;

const FEED = {
  view: 'product_search',
  key: 'id',
  follows: { products: 'id', categories: 'category_id', reviews: { by: 'product_id' } },
};

const postgres = () => postgresDatabase(`${SCHEMA}; alter table reviews replica identity full`);

const mysql = () => mysqlDatabase(SCHEMA);

async function shop(
  database: () => Promise<Pick<MysqlDatabase, 'url' | 'sql'>> = postgres,
  sink: object = {},
  feed: object = FEED,
) {
  const [db, server] = await Promise.all([database(), searchServer()]);
  const { name } = server;
  const config = {
    name,
    source: { url: db.url },
    sinks: { out: { ...server.sink, indexes: { [name]: feed }, ...sink } },
  };
  const expectEqual = async () => {
    const texts = (await server.search(name)).map((document) =>
      Object.fromEntries(
        Object.entries(document).map(([field, value]) => [field, value === null ? null : `${value as string}`]),
      ),
    );
    expect(texts).toEqual(await db.sql('select * from product_search order by id'));
  };
  const insertProducts = (from: number, count: number) =>
    db.sql(
      `insert into products values ${Array.from({ length: count }, (_, at) => `(${from + at}, 'p', ${at % 20})`).join()}`,
    );
  return { ...server, sql: db.sql, config, expectEqual, insertProducts };
}

describe.each([
  ['PostgreSQL', postgres],
  ['MySQL', mysql],
] as const)('an index that a view on %s feeds', (_, database) => {
  test('follows its rows, their parents and their children', async () => {
    const { sql, config, expectEqual, indexes, name } = await shop(database);
    const { arrived } = await running(config);
    await expectEqual();
    for (const statement of [
      `update categories set name = 'hardware' where id = 1`,
      `insert into products values (6, 'ball', 2); update products set id = 7, category_id = 2 where id = 2`,
      'insert into reviews values (4, 6, 1); delete from reviews where id = 1',
      'update reviews set product_id = 7 where id = 3',
      `update products set name = 'hidden' where id = 3; update products set name = 'shown' where id = 4`,
      `update categories set name = 'hidden' where id = 2; update categories set name = 'rare' where id = 3`,
      'delete from categories where id = 1',
      `update categories set id = 1, name = 'moved' where id = 2`,
      'truncate table reviews',
    ]) {
      await sql(statement);
      await arrived();
      await expectEqual();
    }
    expect(await indexes()).toEqual([`${name}-1`, `tailrace.${name}.out`]);
  });

  test('is copied, rebuilt and verified under live writes', async () => {
    const { sql, config, expectEqual, insertProducts } = await shop(database, { chunk_bytes: 4096 });
    await sql(`insert into categories values ${Array.from({ length: 16 }, (__, at) => `(${at + 4}, 'c')`).join()}`);
    await insertProducts(10, 600);
    const steps = fc.sample(fc.tuple(fc.nat(4), fc.nat(609), fc.nat(19)), { seed: 6, numRuns: 2000 });
    const writing = new AbortController();
    const writer = (async () => {
      for (const [at, [kind, product, category]] of steps.entries()) {
        if (writing.signal.aborted) break;
        const statements = [
          `update categories set name = 'hidden' where id = ${category}`,
          `update categories set name = 'c${at}' where id = ${category}`,
          `update products set category_id = ${category} where id = ${product}`,
          `insert into reviews values (${at + 10}, ${product}, 2)`,
          `update reviews set product_id = ${product} where id = ${at + 10 - category}`,
        ];
        await Promise.all([sql(statements[kind]!), sleep(2)]);
      }
    })();
    const { app, arrived } = await running(config);
    await app.backfill('out', [], { rebuild: true });
    const { out } = await app.verify('out');
    writing.abort();
    await writer;
    expect(out).toMatchObject({
      equal: true,
      tables: [{ table: expect.stringContaining('product_search'), examples: [] }],
    });
    await arrived();
    await expectEqual();
  });

  test('catches up after a stop, gains a column that is no longer excluded, follows a new definition, and is repaired', async () => {
    const { sql, config, expectEqual, call, name, search } = await shop(database);
    const app = appOf(config);
    const narrower = { ...config.sinks.out, exclude_columns: ['product_search.stars'] };
    await appOf({ ...config, sinks: { out: narrower } }).run({ once: true });
    expect((await search(name))[0]).toEqual({ id: 1, name: 'saw', category_id: 1, category: 'tools' });
    await sql(`alter table categories add rank_no int; update categories set name = 'hidden' where id = 1`);
    await app.run({ once: true });
    await expectEqual();
    const { arrived } = await running(config);
    await sql(view(', upper(p.name) as shout'));
    await arrived();
    await expectEqual();
    await call('PUT', `/${name}/_doc/99`, { id: 99 });
    await call('PUT', `/${name}/_doc/3`, { id: 3, name: 'wrong' });
    const { out } = await app.verify('out', { repair: true });
    expect(out!.tables).toMatchObject([{ stale: 1, surplus: 1, missing: 0 }]);
    await expectEqual();
  });
});

test('children that MariaDB aggregates are embedded, and follow a cascade that its log leaves out', async () => {
  const mariadb = async () =>
    mysqlDatabase(
      `create table users (id int primary key);
       create table posts (slug varchar(20) primary key);
       create table likes (id int primary key, slug varchar(20), user_id int references users (id) on delete cascade);
       insert into users values (1), (2); insert into posts values ('a''b');
       insert into likes values (1, 'a''b', 1), (2, 'a''b', 2);
       create view post_search as select slug,
         (select json_arrayagg(json_object('user', user_id)) from likes where likes.slug = posts.slug) as likes from posts`,
      await sharedMariadb(),
    );
  const follows = { posts: 'slug', likes: { by: 'slug' } };
  const feed = { view: 'post_search', key: 'slug', follows, embed_json: ['likes'] };
  const { sql, config, search, name } = await shop(mariadb, {}, feed);
  const { arrived } = await running(config);
  expect(await search(name, { term: { 'likes.user': 1 } })).toEqual([
    { slug: "a'b", likes: [{ user: 1 }, { user: 2 }] },
  ]);
  await sql('delete from users where id = 1');
  await arrived();
  expect(await search(name)).toEqual([{ slug: "a'b", likes: [{ user: 2 }] }]);
});

test('a view on MySQL with an ENUM for its key is copied whole', async () => {
  const labels = Array.from({ length: 150 }, (_, at) => `'${999 - at}'`);
  const schema = `create table sizes (id enum(${labels.join()}) primary key);
    insert into sizes values (${labels.join('),(')}); create view product_search as select id from sizes`;
  const { config, search, name } = await shop(() => mysqlDatabase(schema), {}, { ...FEED, follows: { sizes: 'id' } });
  await appOf(config).run({ once: true });
  expect(await search(name)).toHaveLength(150);
});

test('a row that leaves the view while its chunk is being read is not copied', async () => {
  const { sql, config, expectEqual, name, call } = await shop();
  await sql(`create function gate() returns bool language plpgsql stable as
    $$ begin perform pg_advisory_xact_lock_shared(1); return true; end $$;
    ${view(', case when p.id = 1 then gate() end as gated')};
    select pg_advisory_lock(1)`);
  const starting = running(config);
  const blocked = `select from pg_stat_activity where datname = current_database() and wait_event = 'advisory'`;
  await eventually(async () => (await sql(blocked)).length > 0);
  await sql(`update categories set name = 'hidden' where id = 1; insert into products values (6, 'ball', 2)`);
  await eventually(() => call('GET', `/${name}/_doc/6`));
  await sql('select pg_advisory_unlock(1)');
  await starting;
  await expectEqual();
});

test('a followed table gets its own index too, once the sink names it', async () => {
  const { sql, config, search, name, expectEqual } = await shop();
  await appOf(config).run({ once: true });
  await sql(`update categories set name = 'hardware' where id = 1`);
  await appOf({ ...config, sinks: { out: { ...config.sinks.out, tables: ['categories'] } } }).run({ once: true });
  expect((await search(`${name}.public.categories`)).map((category) => category.name)).toEqual([
    'hardware',
    'toys',
    'hidden',
  ]);
  await expectEqual();
  await sql('delete from categories where id = 3');
  await appOf({ ...config, sinks: { out: { ...config.sinks.out, indexes: {}, tables: ['categories'] } } }).run({
    once: true,
  });
  expect(await search(`${name}.public.categories`)).toHaveLength(2);
});

test('what cannot be followed is refused, with the fix', async () => {
  const refusal = async (feed: object, database = postgres) => {
    const { code, stderr } = await tailrace(['run', '--once'], (await shop(database, {}, { ...FEED, ...feed })).config);
    expect(code).not.toBe(0);
    return stderr;
  };
  expect(await refusal({}, () => postgresDatabase(SCHEMA))).toMatch(/product_id[^]*reviews.* REPLICA IDENTITY FULL/);
  expect(await refusal({ view: 'product_serch' })).toContain('There is no view product_serch');
  expect(await refusal({ follows: { products: 'product_id' } })).toContain('has no column product_id');
  expect(await refusal({ key: 'category_id' })).toContain('several rows with category_id=1');
});

test('a view is refused once a function that it calls comes to read an excluded column', async () => {
  const { sql, config, expectEqual } = await shop(postgres, { exclude_columns: ['categories.note'] });
  const define = (body: string) =>
    sql(`create or replace function remark(int) returns text language sql as $$ select ${body} $$`);
  await define(`'none'`);
  await sql(`alter table categories add note text default 'secret'; ${view(', remark(c.id)')}`);
  const { arrived } = await running(config);
  await define(`'still none'`);
  await arrived();
  await expectEqual();
  await define('note from categories where id = $1');
  await expect(arrived()).rejects.toThrow(/calls public\.remark.*names: public\.categories\.note\./);
});

test('a parent is followed by any key, also one that the server does not index', async () => {
  const keys = {
    bytea: [`'\\xfe01'`, `repeat('a', 200)::bytea`, `repeat('b', 200)::bytea`],
    text: [`repeat('a', 256)`, `repeat('?', 257)`, `repeat('?', 258)`],
    date: [`'2024-02-29'`, `'infinity'`, `'0044-03-15 BC'`],
    numeric: [`1.5`, `'NaN'`, `2`],
  };
  const types = Object.keys(keys);
  const rows = [0, 1, 2].map(
    (id) =>
      `(${id}, ${Object.values(keys)
        .map((values) => values[id])
        .join()})`,
  );
  const follows = Object.fromEntries(types.map((type) => [`${type}s`, `${type}_id`]));
  const { sql, config, search, name } = await shop(
    () =>
      postgresDatabase(`
        create table products (id int primary key, ${types.map((type) => `${type}_id ${type}`).join()});
        insert into products values ${rows.join()};
        ${types.map((type) => `create table ${type}s as select ${type}_id from products; alter table ${type}s add primary key (${type}_id)`).join(';')};
        create view product_search as select * from products ${types.map((type) => `natural join ${type}s`).join(' ')}`),
    {},
    { ...FEED, follows: { products: 'id', ...follows } },
  );
  const { arrived } = await running(config);
  for (const [type, [first, second]] of Object.entries(keys)) {
    await sql(`delete from ${type}s where ${type}_id in (${first}, ${second})`);
    await arrived();
    expect(await search(name), type).toMatchObject([{ id: 2 }]);
    await sql(`insert into ${type}s values (${first}), (${second})`);
    await arrived();
    expect(await search(name), type).toHaveLength(3);
  }
});

test.for([
  ['MySQL', mysqlDatabase, '', 'varchar(300)'],
  ['PostgreSQL', postgresDatabase, 'create extension citext;', 'citext'],
] as const)('on %s, a parent is followed by a value in other letter case', async ([, database, setup, type]) => {
  const schema = `${setup}
    create table categories (code ${type} primary key);
    create table products (id int primary key, code ${type});
    insert into categories values ('TOOLS'), (repeat('A', 300)), ('toys');
    insert into products values (1, 'Tools'), (2, repeat('a', 300)), (3, 'toys');
    create view product_search as select p.* from products p join categories c on c.code = p.code`;
  const follows = { products: 'id', categories: 'code' };
  const { sql, config, search, name } = await shop(() => database(schema), {}, { ...FEED, follows });
  const { arrived } = await running(config);
  await arrived();
  expect(await search(name)).toHaveLength(3);
  await sql(`delete from categories where code <> 'toys'`);
  await arrived();
  expect(await search(name)).toMatchObject([{ id: 3 }]);
});

test("a row is followed by its view's key in other letter case", async () => {
  const schema = `
    create table products (id varchar(9) primary key); create table stock (id varchar(9) primary key);
    insert into products values ('Saw'), ('axe'); insert into stock values ('SAW'), ('axe');
    create view product_search as select p.id from products p join stock s on s.id = p.id`;
  const follows = { products: 'id', stock: 'id' };
  const { sql, config, search, name } = await shop(() => mysqlDatabase(schema), {}, { ...FEED, follows });
  const { arrived } = await running(config);
  await arrived();
  expect(await search(name)).toHaveLength(2);
  await sql(`delete from stock where id = 'SAW'`);
  await arrived();
  expect(await search(name)).toEqual([{ id: 'axe' }]);
});

test('doctor opens the view, and asks no key of a table that is only followed', async () => {
  const { sql, config } = await shop();
  await sql('alter table reviews drop constraint reviews_pkey');
  const faults = async () =>
    (await doctor(appOf(config).config)).flatMap(({ findings }) => findings).filter(({ level }) => level === 'fault');
  expect(await faults()).toEqual([]);
  await appOf(config).run({ once: true });
  await sql('drop view product_search');
  expect(await faults()).toMatchObject([{ message: 'There is no view product_search.' }]);
});
