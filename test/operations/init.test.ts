import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { z } from 'zod';
import { mysqlDatabase, postgresDatabase, tailrace, temporaryFolder } from '../support/index.ts';

async function initialised(url: string) {
  const cwd = temporaryFolder();
  const outcome = await tailrace(['init', url], undefined, { cwd });
  expect(outcome).toMatchObject({ code: 0 });
  const file = join(cwd, 'tailrace.yaml');
  return { cwd, file, text: readFileSync(file, 'utf8') };
}

test('init writes a config that runs once a sink is uncommented, with no password in it', async () => {
  const source =
    await postgresDatabase(`create table users (id int primary key, password_hash text); create table log (line text);
    create table "odd: #\${name}" (id int primary key); insert into users values (1, 'x'); insert into "odd: #\${name}" values (7)`);
  const replica = await postgresDatabase();
  const { password } = new URL(source.url);
  const { cwd, file, text } = await initialised(source.url);
  expect(text).not.toContain(password);
  expect(text).toContain('REPLICA IDENTITY FULL;\n    # - public.log');
  expect(await tailrace(['init', source.url], undefined, { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('is there already'),
  });
  expect(readFileSync(file, 'utf8')).toBe(text);

  const edited = text
    .replaceAll(/# (sinks:| {2}replica:|exclude_columns:)(?!")/g, '$1')
    .replace('postgres://localhost/reports', replica.url);
  writeFileSync(file, edited);
  expect(await tailrace(['run', '--once'], undefined, { cwd, env: { DB_PASSWORD: password } })).toMatchObject({
    code: 0,
  });
  expect(await replica.sql('select * from users')).toEqual([{ id: '1' }]);
  expect(await replica.value('select id from "odd: #${name}"')).toBe('7');
});

test('a password in the query is kept out too, and many tables are named by their schema', async () => {
  const tables = Array.from({ length: 40 }, (_, n) => `create table t${n} (id int primary key);`).join('');
  const url = new URL((await postgresDatabase(`${tables} create table log (line text)`)).url);
  const { password } = url;
  const { cwd, text } = await initialised(Object.assign(url, { password: '', search: `?password=${password}` }).href);
  expect(text).not.toContain(password);
  expect(parse(text).source).toMatchObject({ tables: ['public.*'], exclude_tables: ['public.log'] });
  expect(await tailrace(['doctor'], undefined, { cwd, env: { DB_PASSWORD: password } })).toMatchObject({ code: 0 });
});

test('each secret in the query gets a variable, whatever its name', async () => {
  const url = new URL((await postgresDatabase('create table t (id int primary key)')).url);
  const { text } = await initialised(Object.assign(url, { search: '?key_password2=hunter2' }).href);
  expect(text).toContain('key_password2=${DB_KEY_PASSWORD2}"');
});

test('init reads MySQL too', async () => {
  const { name, url } = await mysqlDatabase(
    'create table orders (id int primary key); create table log (line text) engine = MyISAM',
  );
  const { text } = await initialised(url);
  expect(parse(text).source.tables).toEqual([`${name}.orders`]);
  expect(text).toContain('ENGINE=InnoDB');
});

test("the JSON Schema takes all of init's examples and ${NAME}, and refuses a misspelt key and a sink of code", async () => {
  const schema = z.fromJSONSchema(JSON.parse((await tailrace(['schema'])).stdout));
  const { text } = await initialised((await postgresDatabase('create table users (id int primary key)')).url);
  const config = parse(text.replaceAll(/^# (sinks:| {2})/gm, '$1'));
  expect(Object.keys(config.sinks)).toHaveLength(5);
  expect(schema.safeParse(config).error).toBeUndefined();
  expect(schema.safeParse({ name: '${NAME}', source: { url: '${URL}' } }).error).toBeUndefined();
  expect(schema.safeParse({ name: 'shop', outbox: { url: 'postgres://localhost/shop' } }).error).toBeUndefined();
  expect(schema.safeParse({ ...config, name: 'No Good' }).success).toBe(false);
  expect(schema.safeParse({ ...config, sinks: { a: { ...config.sinks.events, borkers: [] } } }).success).toBe(false);
  expect(schema.safeParse({ ...config, sinks: { a: { type: 'custom' } } }).success).toBe(false);
});
