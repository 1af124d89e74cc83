// Opens views as a run does, with no sink.
import { describe, expect, test } from 'vitest';
import { checkConfig } from '../../src/app/check-config.ts';
import { contextOf } from '../../src/app/flows.ts';
import { loadSource } from '../../src/app/sources.ts';
import { explain } from '../../src/change/error.ts';
import { silentLogger } from '../../src/change/logger.ts';
import type { Config } from '../../src/index.ts';
import { View } from '../../src/pipeline/views/view.ts';
import { sharedMariadb } from '../servers/mariadb.ts';
import { sharedOpenSearch } from '../servers/opensearch.ts';
import { cleanUp, mysqlDatabase, postgresDatabase, uniqueName } from '../support/index.ts';
import { appOf } from './running.ts';

const SCHEMA = `
  create table users (id int primary key, name text, secret text, born date);
  create table posts (post int primary key, author int, secret text);
  create view names as select id, name from users;
  create view secrets as select id, secret as words from users`;

const READS = /^The view \w+\.v reads what "exclude_columns" names: \w+\.users\.secret\./;
const MAY_READ = /so it may read a column that "exclude_columns" names/;

const configOf = async (url: string, exclude_columns: string[]) => {
  const indexes = { v: { view: 'v', key: 'id', follows: { posts: { by: 'post' } } } };
  const out = { type: 'elasticsearch', url: (await sharedOpenSearch()).url, indexes, exclude_columns };
  return checkConfig({ name: uniqueName('shop'), source: { url }, sinks: { out } } as Config);
};

/** Gives a function that opens the view `v`. */
async function opener(url: string, excluded = ['users.secret']) {
  const config = await configOf(url, excluded);
  const context = contextOf(config, 'out', config.sinks.out, silentLogger);
  const source = (await loadSource(url)).createSource(config.source, context);
  const views = source.views!();
  cleanUp(() => (views.close(), source.close()));
  return async () => (await View.open(views, { view: 'v', key: 'id', follows: [] }))!;
}

const outcome = (opening: Promise<View>) =>
  opening.then(({ table }) => table.columns.map(({ name }) => name).join(), explain);

async function judge(db: { url: string; sql: (text: string) => Promise<unknown> }, cases: [string, RegExp?][]) {
  const [open, openFreely] = [await opener(db.url), await opener(db.url, ['v.x'])];
  for (const [value, refusal] of cases) {
    await db.sql(`drop view if exists v; create view v as select u.id, ${value} as x from users u`);
    expect(await outcome(open()), value).toMatch(refusal ?? /^id,x$/);
    expect(await outcome(openFreely()), value).toBe('id');
  }
}

const FLAVOURS = [
  ['MySQL', (schema: string) => mysqlDatabase(schema)],
  ['MariaDB', async (schema: string) => mysqlDatabase(schema, await sharedMariadb())],
] as const;

describe.each([['PostgreSQL', (schema: string) => postgresDatabase(schema)], ...FLAVOURS] as const)(
  'a view on %s',
  (_, database) => {
    test('cannot pass on an excluded column, wherever its text names it, nor can an exclusion be misspelt', async () => {
      const db = await database(SCHEMA);
      await judge(db, [
        ['(select max(secret) from posts where author = u.id)'],
        [`concat('it''s from users.secret', trim(both 'x' from name), extract(year from born))`],
        ['(with c (n) as (select name from users) select max(n) from c)'],
        ['secret', READS],
        [`concat('''', secret, '''')`, READS],
        [`trim(both 'x' from secret)`, READS],
        ['(select words from secrets s where s.id = u.id)', READS],
        ['(with c as (select * from users) select max(secret) from c)', READS],
        ['(select max(d.secret) from (select * from users union all select * from users) d)', READS],
        ['(select max(post) from posts join users using (secret))', READS],
        ['(select name from names n where n.id = u.id)'],
      ]);
      const view = await (await opener(db.url))();
      await db.sql('create or replace view names as select id, secret as name from users');
      await expect(view.check()).rejects.toThrow(/has been changed/);

      expect(await outcome((await opener(db.url, ['v.y']))())).toMatch(/column v\.y is in no/);
      expect(await outcome((await opener(db.url, ['users.secrt']))())).toMatch(/users\.secrt is in no/);
      await expect(appOf(await configOf(db.url, ['vv.x'])).run({ once: true })).rejects.toThrow(
        /vv\.x is in no captured table/,
      );
    });
  },
);

test('a view on PostgreSQL cannot pass on an excluded column in a whole row, or through a function', async () => {
  const db = await postgresDatabase(`${SCHEMA};
    create extension citext;
    create view dumps as select id, u::text as dump from users u;
    create materialized view stored as select * from dumps;
    create function slug(t text) returns text language plpgsql as $$ begin return lower(t) || '-'; end $$;
    create function name_of(i int) returns text begin atomic select name from users where id = i; end;
    create function secret_of(i int) returns text begin atomic select secret from users where id = i; end;
    create function row_of(i int) returns text begin atomic select u::text from users u where id = i; end;
    create function peek(int) returns text language sql as 'select secret from USERS where id = $1';
    create function pass_on(i int) returns text language plpgsql as $$ begin return "secret_of"(i); end $$;
    create function run(q text) returns text language plpgsql as $$ begin execute q into q; return q; end $$;
    create function step(text, int) returns text language sql as 'select words from secrets where id = $2';
    create aggregate gather(int) (sfunc = step, stype = text);
    create operator @@@ (function = peek, rightarg = int)`);
  const whole = /uses a whole row.*names: public\.users\.secret\.\nName the columns/;
  const asText = /calls public\.peek, whose body is kept as text.*users\.secret\.\n.*BEGIN ATOMIC/;
  await judge(db, [
    [`slug(name) || name_of(id) || (name::citext = 'a')::text`],
    ['(select jsonb_agg(p) from posts p)'],
    ['(select jsonb_agg(n) from (select name from users join posts on author = id) n)'],
    ['to_jsonb(u)', whole],
    ['(select max(dump) from dumps)', whole],
    ['(select max(dump) from stored)', whole],
    ['(select jsonb_agg(j) from (users join posts on author = id) j)', whole],
    ['row_of(id)', whole],
    ['secret_of(id)', READS],
    ['pass_on(id)', READS],
    ['(select gather(post) from posts)', READS],
    ['peek(id)', asText],
    ['@@@ id', asText],
    [`run('select 1')`, MAY_READ],
    [`query_to_xml('select 1', true, true, '')`, MAY_READ],
  ]);

  await db.sql(`drop view v; create table cards (id int primary key, number text) partition by hash (id);
    create table cards_0 partition of cards for values with (modulus 1, remainder 0);
    create view v as select id, number as x from cards_0`);
  expect(await outcome((await opener(db.url, ['cards.number']))())).toContain('names: public.cards.number.');

  await db.sql('create or replace view v as select post as id, p::text as x from posts p');
  const view = await (await opener(db.url, ['*.token']))();
  await db.sql('alter table posts add token text');
  await expect(view.check()).rejects.toThrow(/has been changed/);
});

test.each(FLAVOURS)(
  'a view on %s cannot pass on an excluded column where the user cannot look',
  async (_, database) => {
    const db = await database(`${SCHEMA};
    create function slug(t text) returns text deterministic return lower(t);
    create function peek(i int) returns text reads sql data return (select secret from users where id = i);
    create function pass_on(i int) returns text deterministic return peek(i)`);
    await judge(db, [
      ['slug(name)'],
      ['peek(id)', MAY_READ],
      ['pass_on(id)', /calls \w+\.peek, which runs queries/],
      ['(select words from secrets s where s.id = u.id)', READS],
    ]);

    const user = uniqueName('user');
    await db.sql(`create user ${user}; grant select on ${db.name}.v to ${user}`);
    cleanUp(() => db.sql(`drop user ${user}`));
    const url = db.url.replace('root', user);
    expect(await outcome((await opener(url, []))())).toBe('id,x');
    const granted = [];
    let refusal;
    while (MAY_READ.test((refusal = await outcome((await opener(url))()))) && granted.length < 5) {
      const [grant, name] = /GRANT .*\.`(\w+)` TO .*;/.exec(refusal)!;
      await db.sql(grant);
      granted.push(name);
    }
    expect(granted).toEqual(['v', 'secrets', 'users']);
    expect(refusal).toMatch(READS);
  },
);
