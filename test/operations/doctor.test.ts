import { describe, expect, test } from 'vitest';
import { sharedKafka } from '../servers/kafka.ts';
import { startPgBouncer } from '../servers/pgbouncer.ts';
import { startPostgres } from '../servers/postgres.ts';
import {
  eventually,
  mysqlDatabase,
  owned,
  postgresDatabase,
  postgresSession,
  startTailrace,
  tailrace,
  uniqueName,
} from '../support/index.ts';
import { doctorOf, ORDERS, replicaScene, statusOf } from './scene.ts';

const asUser = (url: string, username: string) => Object.assign(new URL(url), { username, password: 'hunter2' }).href;
const statementsIn = (text: string) => text.match(/(?<=: |"|; )(?:ALTER|GRANT|CREATE|SELECT) [^;]+;/g) ?? [];

describe('on PostgreSQL', () => {
  test("the server's faults are mended by the very statements that doctor prints", async () => {
    const server = await owned(
      startPostgres({ settings: { wal_level: 'replica', max_replication_slots: 1, max_wal_senders: 0 } }),
    );
    const { config, source } = await replicaScene(ORDERS, server);
    await source.sql(`select pg_create_physical_replication_slot('forgotten', true)`);
    const before = await doctorOf(config);
    expect(before.code).toBe(1);
    expect(before.faults).toMatch(
      /wal_level is "replica"[^]*rds\.logical_replication[^]*max_replication_slots is 1[^]*max_wal_senders is 0/,
    );
    expect(before.warnings).toMatch(/fill the database's disk[^]*With a cap[^]*Nobody is reading slot forgotten/);
    expect((await tailrace(['run', '--once'], config)).stderr).toContain('wal_level is "replica"');

    const remedies = before.findings.source!.flatMap((finding) => statementsIn(finding.remedy ?? ''));
    for (const statement of remedies) await source.sql(statement);
    await server.restart();
    const after = await doctorOf(config);
    expect(after.code).toBe(0);
    expect(after.findings.source!.filter(({ level }) => level !== 'ok')).toEqual([]);
    expect(await source.sql('select from pg_replication_slots union all select from pg_publication')).toEqual([]);
    expect((await tailrace(['run', '--once'], config)).code).toBe(0);
  });

  test('missing rights and replica identities are mended by what it prints, and no password is shown', async () => {
    const role = uniqueName('role');
    const { config, source, replica } = await replicaScene(
      `${ORDERS}; create table log (line text); create role ${role} login password 'hunter2'`,
    );
    const weak = {
      ...config,
      source: { url: asUser(source.url, role) },
      sinks: { replica: { type: 'postgres', url: asUser(replica.url, role) } },
    };
    const { code, faults, findings } = await doctorOf(weak);
    expect(code).toBe(1);
    expect(faults).toContain('may not publish the tables');
    expect(JSON.stringify(findings)).not.toContain('hunter2');
    for (const { remedy = '' } of findings['sink replica']!.filter(({ level }) => level === 'fault')) {
      const database = remedy.startsWith('On the replica') ? replica : source;
      for (const statement of statementsIn(remedy.replace(/\(on RDS.*/, ''))) await database.sql(statement);
    }
    await source.sql((await tailrace(['sql'], weak)).stdout);
    expect(await doctorOf(weak)).toMatchObject({ code: 0, faults: '' });
    expect((await tailrace(['run', '--once'], weak)).code).toBe(0);
  });

  test('it names tables whose large values need re-reads, and a transaction that blocks a new slot', async () => {
    const { config, source } = await replicaScene(
      `${ORDERS}; create table pages (id int primary key, body text);
       insert into pages select 1, string_agg(md5(n::text), '') from generate_series(1, 1000) n`,
      await owned(startPostgres({ settings: { max_prepared_transactions: 1 } })),
    );
    await source.sql(`begin; insert into orders default values; prepare transaction 'left behind'`);
    const events = { ...config, sinks: { events: { type: 'kafka', brokers: (await sharedKafka()).brokers } } };
    const { warnings, code } = await doctorOf(events);
    expect(code).toBe(0);
    expect(warnings).toContain('ALTER TABLE "public"."pages" REPLICA IDENTITY FULL;');
    expect(warnings).not.toContain('public.orders');
    expect((await doctorOf(config)).warnings).not.toContain('large values');
    await eventually(async () =>
      expect((await doctorOf(config)).warnings).toContain("ROLLBACK PREPARED 'left behind';"),
    );
  });

  test("a transaction pooler is refused before any setting of ours reaches the application's sessions", async () => {
    const { config, source } = await replicaScene();
    const pooler = await owned(startPgBouncer(source.url));
    const pooled = { ...config, source: { url: pooler.url } };
    expect((await doctorOf(pooled)).faults).toMatch(/is a pooler[^]*direct address/);
    expect(await tailrace(['run'], pooled)).toMatchObject({ code: 1, stderr: expect.stringContaining('is a pooler') });
    expect(await (await postgresSession(pooler.url)).value('select count(*) from orders')).toBe('1');
  });
});

test('on MySQL it checks the binlog and the grants, and status counts transactions', async () => {
  const source = await mysqlDatabase('create table orders (id int primary key)');
  const replica = await postgresDatabase();
  const config = {
    name: uniqueName('shop'),
    source: { url: source.url },
    sinks: { replica: { type: 'postgres', url: replica.url } },
  };
  expect(await doctorOf(config)).toMatchObject({ code: 0, faults: '' });

  const user = uniqueName('user');
  await source.sql(`create user ${user} identified by 'hunter2'; grant select on ${source.name}.* to ${user}`);
  const { faults } = await doctorOf({ ...config, source: { url: asUser(source.url, user) } });
  await source.sql(`drop user ${user}`);
  expect(faults).toContain('GRANT REPLICATION SLAVE');

  expect((await tailrace(['run', '--once'], config)).code).toBe(0);
  for (const id of [1, 2, 3]) await source.sql(`insert into orders values (${id})`);
  const { code, sink } = await statusOf(config);
  expect([code, sink.state, sink.lost]).toEqual([1, 'not running', false]);
  expect(sink.lagEntries).toBeGreaterThanOrEqual(3);
  expect(sink.secondsToCap).toBeGreaterThan(86_400);
  startTailrace(['run'], config);
  await eventually(async () => (await statusOf(config)).code === 0);
});

test.each([
  ['PostgreSQL', postgresDatabase, 'bigint generated always as identity primary key'],
  ['MySQL', mysqlDatabase, 'bigint auto_increment primary key'],
])("on %s it gives the index that an outbox table of the user's lacks", async (_, database, key) => {
  const source =
    await database(`create table events (id ${key}, aggregate_type text, aggregate_id text, event_type text,
    payload text, published_at timestamp null); insert into events (aggregate_type) values ('order')`);
  const { brokers } = await sharedKafka();
  const config = {
    name: 'shop',
    source: { url: source.url },
    outbox: { table: 'events', brokers, topic: `${uniqueName('t')}.{aggregate_type}` },
  };
  const { warnings, findings } = await doctorOf(config);
  expect(warnings).toContain('No index finds the pending rows');
  expect(findings.outbox).toContainEqual({ level: 'ok', message: 'Its user may use or create each topic (1).' });
  for (const statement of statementsIn(warnings)) await source.sql(statement);
  expect((await doctorOf(config)).warnings).not.toContain('No index');
});
