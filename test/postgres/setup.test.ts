import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startPostgres } from '../servers/postgres.ts';
import {
  cleanUp,
  eventually,
  owned,
  postgresDatabase,
  tailrace,
  temporaryFolder,
  uniqueName,
  type PostgresDatabase,
} from '../support/index.ts';
import { brief, feed, publicationsOf, slotsOf } from './feed.ts';

const ITEMS = 'create table items (id int primary key, note text); insert into items values (1)';

async function replicaConfig(source: object) {
  const replica = await postgresDatabase();
  return {
    replica,
    config: { name: uniqueName('setup'), source, sinks: { out: { type: 'postgres', url: replica.url } } },
  };
}

async function expectRefusal(db: PostgresDatabase, source: object, code: number, message: RegExp) {
  const before = await publicationsOf(db);
  const outcome = await tailrace(['run'], (await replicaConfig({ url: db.url, ...source })).config);
  expect(outcome).toMatchObject({ code, stderr: expect.stringMatching(message) });
  // Warnings about the server as a whole come first, and depend on who else uses it.
  const lines = outcome.stderr
    .trim()
    .split('\n')
    .filter((line) => !line.startsWith('{"level":"warn"'));
  expect(lines.length).toBeLessThanOrEqual(2);
  expect([await slotsOf(db), await publicationsOf(db)]).toEqual([[], before]);
  return outcome;
}

async function limitedRole(db: PostgresDatabase, attributes: string) {
  const role = uniqueName('role');
  await db.sql(`create role ${role} login password 'secret' ${attributes}`);
  cleanUp(() => db.sql(`drop owned by ${role}; drop role ${role}`));
  return { role, url: Object.assign(new URL(db.url), { username: role, password: 'secret' }).href };
}

test('a wrong password is one message that does not repeat it', async () => {
  const db = await postgresDatabase(ITEMS);
  const url = Object.assign(new URL(db.url), { password: 'sesame' }).href;
  const { stderr } = await expectRefusal(db, { url }, 1, /password authentication failed.*\n.*Check the user/);
  expect(stderr).not.toContain('sesame');
});

test('a sink that refuses us leaves no slot behind', async () => {
  // On a shared server, another test's open transaction can make the first try time out, and a later one undoes less.
  const db = await postgresDatabase(ITEMS, await owned(startPostgres()));
  const { config } = await replicaConfig({ url: db.url });
  config.sinks.out.url = Object.assign(new URL(config.sinks.out.url), { password: 'sesame' }).href;
  expect(await tailrace(['run'], config)).toMatchObject({ code: 1 });
  config.sinks.out.url = db.url;
  expect(await tailrace(['run'], config)).toMatchObject({ code: expect.toSatisfy((code) => code > 0) });
  expect([await slotsOf(db), await publicationsOf(db)]).toEqual([[], []]);
});

test('wal_level=replica, and a setting that would make us a synchronous standby, are refused with their fixes', async () => {
  const server = await owned(startPostgres({ settings: { wal_level: 'replica', synchronous_commit: 'local' } }));
  const db = await postgresDatabase(ITEMS, server);
  await expectRefusal(db, {}, 1, /wal_level is "replica".*\n.*ALTER SYSTEM SET wal_level = logical/);
  await db.sql('alter system set wal_level = logical');
  await db.sql(`alter system set synchronous_standby_names = '*'`);
  await db.close();
  await server.restart();
  await expectRefusal(db, {}, 1, /commits could wait for Tailrace.*\n.*Name the real standbys/);
});

test.each([
  ['create table t (n int)', {}, 1, /public\.t has no replica identity.*\n.*REPLICA IDENTITY FULL/],
  ['create table t (n int primary key deferrable)', {}, 1, /not deferrable/],
  [
    `create table t (n int) partition by list (n); create table leaf partition of t default; alter table t replica identity full`,
    {},
    1,
    /"leaf" REPLICA IDENTITY FULL/,
  ],
  ['create unlogged table t (n int primary key)', {}, 1, /SET LOGGED/],
  [ITEMS, { tables: ['itms'] }, 2, /Table itms does not exist/],
  [ITEMS, { exclude_columns: ['items.id'] }, 2, /part of the key/],
  [ITEMS, { exclude_columns: ['items.not'] }, 2, /items\.not is in no captured table/],
  [ITEMS, { exclude_tables: ['itms'] }, 2, /excluded table itms does not exist/],
  [ITEMS, { publication: 'p' }, 1, /Publication p does not exist/],
  [`${ITEMS}; create publication p`, { publication: 'p' }, 1, /lacks public\.items.*\n.*ADD TABLE/],
  [`${ITEMS}; create publication p for table items with (publish = 'insert')`, { publication: 'p' }, 1, /leaves out/],
  [`${ITEMS}; create publication p for table items where (id > 1)`, { publication: 'p' }, 1, /row filter/],
  [
    `create table t (n int primary key) partition by list (n); create publication p for table t`,
    { publication: 'p' },
    1,
    /publish_via_partition_root/,
  ],
])('refuses, names the fix and leaves nothing behind: %s %j', async (schema, source, code, message) => {
  await expectRefusal(await postgresDatabase(schema), source, code, message);
});

test('exclusions are checked for a sink that narrows the tables too', async () => {
  const db = await postgresDatabase(`${ITEMS}; create table users (id int primary key, password text)`);
  const once = (source: object) => feed(db.url, { source, sink: { tables: ['*s'] } }).once();
  await expect(once({ exclude_columns: ['usrs.password'] })).rejects.toThrow(/usrs\.password is in no captured table/);
  expect(await once({ exclude_tables: ['users'], exclude_columns: ['users.password'] })).toHaveLength(1);
});

test('a role with only REPLICATION works once the output of `sql` has run, and teardown leaves that publication', async () => {
  const db = await postgresDatabase(`${ITEMS}; create schema "Odd schema";
    create table "Odd schema"."a ""b""" (id int primary key) partition by hash (id);
    create table h0 partition of "Odd schema"."a ""b""" for values with (modulus 2, remainder 0);
    create table h1 partition of "Odd schema"."a ""b""" for values with (modulus 2, remainder 1);
    insert into "Odd schema"."a ""b""" select generate_series(1, 9)`);
  const { url } = await limitedRole(db, 'replication');
  await expectRefusal(db, { url }, 1, /may not read.*\n.*GRANT SELECT/);

  const { config, replica } = await replicaConfig({ url });
  await db.sql((await tailrace(['sql'], config)).stdout);
  expect(await tailrace(['run', '--once'], config)).toMatchObject({ code: 0 });
  await db.sql('insert into items values (2)');
  expect(await tailrace(['run', '--once'], config)).toMatchObject({ code: 0 });
  expect(await replica.value('select count(*) from items')).toBe('2');
  expect(await replica.value('select count(*) from "Odd schema"."a ""b"""')).toBe('9');

  expect((await tailrace(['teardown'], config)).stdout).toMatch(/^Removed slot \w+\.\n$/);
  expect([await slotsOf(db), (await publicationsOf(db)).length]).toEqual([[], 1]);
});

test('teardown removes the slot and the publication that were made', async () => {
  const db = await postgresDatabase(ITEMS);
  const { config } = await replicaConfig({ url: db.url });
  await tailrace(['run', '--once'], config);
  expect([(await slotsOf(db)).length, (await publicationsOf(db)).length]).toEqual([1, 1]);
  expect(await tailrace(['teardown'], config)).toMatchObject({ code: 0 });
  expect([await slotsOf(db), await publicationsOf(db)]).toEqual([[], []]);
});

test('missing rights are named: to replicate, to publish, and to see past row security', async () => {
  const db = await postgresDatabase(ITEMS);
  const { role, url } = await limitedRole(db, '');
  await db.sql(`grant select on items to ${role}`);
  await expectRefusal(db, { url }, 1, /ALTER ROLE "\w+" REPLICATION/);
  await db.sql(`alter role ${role} replication`);
  await expectRefusal(db, { url }, 1, /may not publish.*\n.*tailrace sql/);
  await db.sql('alter table items enable row level security');
  await expectRefusal(db, { url }, 1, /BYPASSRLS/);
});

test('an open transaction that holds up the slot is named, and leaves no half-made slot', async () => {
  const db = await postgresDatabase(ITEMS, await owned(startPostgres()));
  const open = await db.session();
  const pid = await open.value('begin; insert into items values (2); select pg_backend_pid()');
  const flow = feed(db.url);
  const stopping = new AbortController();
  const running = flow.open().run({ signal: stopping.signal });
  await eventually(() => flow.warnings.length > 0);
  stopping.abort();
  await running;
  expect(flow.warnings[0]).toContain(`process ${pid}`);
  await eventually(async () => (await slotsOf(db)).length === 0);
  await open.sql('commit');
  expect(await flow.once()).toHaveLength(2);
});

test('TLS is used and checked as the URL says', async () => {
  const folder = temporaryFolder();
  const [crt, key] = [join(folder, 'crt'), join(folder, 'key')];
  const request =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', crt], { stdio: 'ignore' });
  const files = {
    'server.crt': readFileSync(crt, 'utf8'),
    'server.key': readFileSync(key, 'utf8'),
    'pg_hba.conf': 'hostssl all all 127.0.0.1/32 scram-sha-256',
  };
  const server = await owned(startPostgres({ settings: { ssl: 'on' }, files }));
  const db = await postgresDatabase(ITEMS, {
    ...server,
    remove() {},
    url: `${server.url}?sslmode=no-verify`,
  } as typeof server);
  const plain = db.url.replace(/\?.*/, '');

  await expect(feed(`${plain}?sslmode=disable`).once()).rejects.toThrow(/no encryption/);
  await expect(feed(`${plain}?sslmode=verify-full`).once()).rejects.toThrow(/self-signed/);
  for (const mode of ['require', 'prefer']) expect(await feed(`${plain}?sslmode=${mode}`).once()).toHaveLength(1);
  const { next } = await feed(`${plain}?sslmode=verify-full&sslrootcert=${crt}`).start();
  await db.sql('insert into items values (2)');
  expect(brief(await next())).toEqual([['insert', { id: 2, note: null }]]);
});
