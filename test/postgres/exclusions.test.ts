import { expect, test } from 'vitest';
import { postgresDatabase } from '../support/index.ts';
import { brief, feed } from './feed.ts';

const USERS = `create table users (id int primary key, secret text); insert into users values (1, 'hidden')`;
const excluding = (...columns: string[]) => ({ source: { exclude_columns: columns } });

test.each([
  ['renamed', 'alter table users rename secret to hash', ['users.hash']],
  ['dropped', 'alter table users drop secret', []],
  [
    'added and renamed',
    `alter table users add draft text; insert into users values (3, null, 'hidden'); alter table users rename draft to pin`,
    ['users.secret', 'users.pin'],
  ],
])('a column that was %s stays out of the backlog once the config has followed', async (_, statements, columns) => {
  const db = await postgresDatabase(USERS);
  const flow = feed(db.url);
  await flow.once(excluding('users.secret'));
  await db.sql(`insert into users values (2, 'hidden'); ${statements}`);
  const changes = await flow.once(excluding(...columns));
  expect(brief(changes)[0]).toEqual(['insert', { id: 2 }]);
  expect(JSON.stringify(changes)).not.toContain('hidden');
});

test('renaming a table does not expose its excluded column', async () => {
  const db = await postgresDatabase(USERS);
  const { next } = await feed(db.url, excluding('users.secret')).start();
  await db.sql('alter table users rename to users_old; create table users (like users_old including all)');
  expect(await next()).toEqual([expect.objectContaining({ table: 'public.users_old', after: { id: 1 } })]);
});

test('a column that is no longer excluded is copied', async () => {
  const db = await postgresDatabase(USERS);
  const flow = feed(db.url);
  await flow.once(excluding('users.secret'));
  expect(brief(await flow.once())).toEqual([['read', { id: 1, secret: 'hidden' }]]);
  expect(await flow.once()).toEqual([]);
});
