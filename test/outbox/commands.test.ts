import { execFileSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { tailrace as library } from '../../src/index.ts';
import { command, Refusal, saga } from '../../src/outbox/index.ts';
import { tailrace } from '../support/index.ts';
import { counted, database, setUp, topics, type Engine } from './fixture.ts';

const UUIDS = ['ffffffff-0000-4000-8000-000000000001', '00000000-0000-4000-8000-000000000002'];
const log = { info() {}, warn() {}, error() {} };

async function configured(engine: Engine, script: string) {
  const db = await database(engine, script);
  const { kafka, records } = await topics();
  const config = (outbox: object) => ({
    name: 'shop',
    source: { url: db.url },
    outbox: { schema: db.schema, ...kafka, ...outbox },
  });
  return {
    db,
    config,
    runOnce: (outbox: object) => library(config(outbox), { log }).run({ once: true }),
    sent: async () => (await records('order')).map(({ key, value, headers }) => [key, value, headers.id, headers.type]),
  };
}

describe.each(['postgres', 'mysql', 'mariadb'] as const)('existing tables on %s', (engine) => {
  const [uuid, json, serial, bytes] =
    engine === 'postgres'
      ? ['uuid', 'jsonb', 'bigserial', 'bytea']
      : ['char(36)', 'json', 'bigint auto_increment', 'blob'];
  const names = 'aggregate_type varchar(99), aggregate_id varchar(99), event_type varchar(99)';
  const payload = '{"n": 9007199254740993}';

  test('uuid ids with published_at: polling needs an order to be chosen, and rows are marked', async () => {
    const { db, runOnce, sent } = await configured(
      engine,
      `create table outbox (id ${uuid} primary key, ${names}, payload ${json}, created_at timestamp(6) null, published_at timestamp(6) null)`,
    );
    const insert = (id: string, time: string) =>
      db.sql(`insert into outbox values ('${id}', 'order', '7', 'placed', '${payload}', ${time}, null)`);
    await insert(UUIDS[0]!, `'2020-01-01'`);
    await expect(runOnce({ table: 'outbox' })).rejects.toMatchObject({
      remedy: expect.stringMatching(/relay: log[^]*ADD COLUMN[^]*order_by: created_at/),
    });
    await insert(UUIDS[1]!, `'2020-01-02'`);
    await runOnce({ table: 'outbox', order_by: 'created_at' });
    await runOnce({ table: 'outbox', relay: 'log' });
    expect(await sent()).toEqual(UUIDS.map((id) => ['7', payload, id, 'placed']));
    expect(await db.value('select count(published_at) from outbox')).toBe('2');
  });

  test.each(['poll', 'log'])('serial ids with bytes: rows are deleted (%s)', async (relay) => {
    const { db, runOnce, sent } = await configured(
      engine,
      `create table outbox (id ${serial} primary key, ${names}, payload ${bytes}, created_at timestamp default now())`,
    );
    for (const round of [1, 2]) {
      await db.sql(
        `insert into outbox (aggregate_type, aggregate_id, event_type, payload) values ('order', 'é', 'placed', 'bytes é ${round}')`,
      );
      await runOnce({ table: 'outbox', relay });
    }
    expect(await sent()).toEqual([1, 2].map((round) => ['é', `bytes é ${round}`, String(round), 'placed']));
    expect(await db.value('select count(*) from outbox')).toBe('0');
  });

  test("Debezium's: the log relay sends in commit order, even a row that its own transaction deleted", async () => {
    const { db, runOnce, sent } = await configured(
      engine,
      `create table outboxevent (id ${uuid} primary key, aggregatetype varchar(255), aggregateid varchar(255), type varchar(255), payload ${json})`,
    );
    await runOnce({ table: 'outboxevent', relay: 'log' });
    await db.sql(
      `begin; insert into outboxevent values ('${UUIDS[0]}', 'order', '7', 'placed', '${payload}'); delete from outboxevent; commit`,
    );
    await db.sql(`insert into outboxevent values ('${UUIDS[1]}', 'order', '7', 'removed', null)`);
    await runOnce({ table: 'outboxevent', relay: 'log' });
    expect(await sent()).toEqual([
      ['7', payload, UUIDS[0], 'placed'],
      ['7', null, UUIDS[1], 'removed'],
    ]);
    expect(await db.value('select count(*) from outboxevent')).toBe('0');
  });

  test("Debezium's: a key's rows from before the log relay are not sent in an order that nobody chose", async () => {
    const { db, runOnce, sent } = await configured(
      engine,
      `create table outboxevent (id ${uuid} primary key, aggregatetype varchar(9), aggregateid varchar(9), type varchar(9), payload ${json}, nr int);
       insert into outboxevent values ${UUIDS.map((id, nr) => `('${id}', 'order', '7', 'placed', null, ${nr})`).join()}`,
    );
    await expect(runOnce({ table: 'outboxevent', relay: 'log' })).rejects.toThrow('no column tells their order');
    expect(await db.value('select count(*) from outboxevent')).toBe('2');
    await runOnce({ table: 'outboxevent', relay: 'log', order_by: 'nr' });
    expect((await sent()).map(([, , id]) => id)).toEqual(UUIDS);
  });

  test('other names are mapped, and large payloads are read a few at a time', async () => {
    const text = engine === 'postgres' ? 'text' : 'longtext';
    const { db, runOnce, sent } = await configured(
      engine,
      `create table news (nr ${serial} primary key, topic varchar(9), subject int, verb varchar(9), body ${text})`,
    );
    await expect(runOnce({ table: 'news' })).rejects.toThrow('has no column for "id"');
    await db.sql(
      `insert into news (topic, subject, verb, body) values ${[1, 90_000, 2, 90_001].map((size) => `('order', 7, 'placed', repeat('x', ${size}))`).join()}`,
    );
    await runOnce({
      table: 'news',
      columns: { id: 'nr', aggregate_type: 'topic', aggregate_id: 'subject', event_type: 'verb', payload: 'body' },
    });
    expect((await sent()).map(([key, value]) => [key, value!.length])).toEqual(
      [1, 90_000, 2, 90_001].map((size) => ['7', size]),
    );
  });
});

test.each(['cache 20', 'increment 50'])('polling refuses a sequence with %s, and names the cure', async (setting) => {
  const { db, runOnce, sent } = await configured(
    'postgres',
    `create table outbox (id bigserial primary key, aggregate_type text, aggregate_id text, event_type text, payload text);
     alter sequence outbox_id_seq ${setting}; insert into outbox values (default, 'order', '7', 'placed', '{}')`,
  );
  const cure = 'ALTER SEQUENCE outbox_id_seq CACHE 1 INCREMENT 1';
  for (const columns of [{}, { sequence: 'id' }])
    await expect(runOnce({ table: 'outbox', columns })).rejects.toHaveProperty('remedy', expect.stringContaining(cure));
  await db.sql(cure);
  await runOnce({ table: 'outbox' });
  expect(await sent()).toHaveLength(1);
});

test('on a server without TLS, sslmode=prefer goes on and sslmode=require does not', async () => {
  const { db, runOnce } = await configured('postgres', '');
  await expect(runOnce({ url: `${db.url}?sslmode=require` })).rejects.toThrow('does not support SSL');
  await runOnce({ url: `${db.url}?sslmode=prefer` });
  expect(await db.value('select count(*) from tailrace.outbox')).toBe('0');
});

test('sql prints all that a role with few rights needs for the log relay; teardown removes its slot', async () => {
  const { db, config, sent } = await configured('postgres', '');
  await db.sql(`create role ${db.name} login replication password 'secret'`);
  const url = Object.assign(new URL(db.url), { username: db.name, password: 'secret' }).href;
  const limited = config({ relay: 'log', url });
  await db.sql((await tailrace(['sql'], limited)).stdout);
  await db.sql(`select tailrace.emit('order', '7', 'placed', '{}')`);
  expect(await tailrace(['run', '--once'], limited)).toMatchObject({ code: 0 });
  expect(await sent()).toHaveLength(1);
  expect(await (await library(limited).outbox()).status()).toMatchObject({
    pending: 0,
    retainedBytes: expect.any(Number),
  });
  expect((await tailrace(['teardown'], config({ relay: 'poll' }))).stdout).toContain('Removed slot');
  expect(await db.value('select count(*) from pg_replication_slots where database = current_database()')).toBe('0');
  await db.sql(`drop owned by ${db.name}; drop role ${db.name}`);
});

test("on MariaDB, what sql prints goes through the database's own client", async () => {
  const { db, config, sent } = await configured('mariadb', '');
  const { hostname, port, username } = new URL(db.url);
  const { stdout: input } = await tailrace(['sql'], config({ relay: 'log' }));
  execFileSync('mariadb', ['--no-defaults', `--host=${hostname}`, `--port=${port}`, `--user=${username}`, db.name], {
    input,
  });
  await db.sql(`begin; call ${db.schema}.emit('order', '7', 'placed', '{}'); commit`);
  expect(await tailrace(['run', '--once'], config({ relay: 'log' }))).toMatchObject({ code: 0 });
  expect(await sent()).toHaveLength(1);
});

test('run --once fails if an event could not be delivered; replay says what it needs, and resends', async () => {
  const { db, emit } = await setUp('postgres');
  const { kafka, published } = await topics();
  const config = { name: 'shop', outbox: { url: db.url, retention: '1d', ...kafka } };
  await emit(counted(['a', 'b'], 1));
  await db.sql(`select tailrace.emit('not a topic', '7', 'placed', '{}')`);
  expect(await tailrace(['run', '--once'], config)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('was not delivered'),
  });
  const [vague, zoneless, replayed] = await Promise.all(
    [[], ['--since', '2020-01-01T10:00'], ['--since', '1h', '--key', 'a', '--json']].map((args) =>
      tailrace(['outbox', 'replay', ...args], config),
    ),
  );
  expect([vague!.code, zoneless!.code, JSON.parse(replayed!.stdout)]).toEqual([2, 2, { sent: 1 }]);
  expect(await published()).toEqual({ a: [1, 1], b: [1] });
});

test('dead letters and sagas are listed, counted, retried and discarded', async () => {
  const { db, box, emit, recorder, effects } = await setUp('postgres');
  const cli = (...args: string[]) => tailrace(args, { name: 'shop', source: { url: db.url } });
  let broken = true;
  const Step = command('step.take', { schema: z.string(), key: null });
  const walk = saga('walk', { input: z.string(), id: (id) => id })
    .step('left', { do: () => Step('left'), undo: () => Step('back'), undoRetry: { attempts: 1 } })
    .step('right', { do: () => Step('right') });
  const consumer = recorder(
    'recorder',
    { attempts: 1 },
    ({ n }) => broken && n === 1 && Promise.reject(new Error('a \x1b[2J bug')),
  )
    .answer(Step, (foot) => (foot === 'right' || (foot === 'back' && broken)) && Promise.reject(new Refusal('a wall')))
    .orchestrate(walk);
  await emit(counted(['a', 'b'], 2));
  await box.transaction((tx) => box.start(tx, walk, 'w1'));
  await box.drain(consumer);
  await emit(counted(['c'], 1, 2));

  expect(await (await library({ name: 'shop', outbox: { url: db.url } }).outbox()).status()).toMatchObject({
    pending: 1,
    oldestAgeMs: expect.any(Number),
    deadLetters: { parked: 2, retrying: 0, held: 2 },
    sagas: { stuck: 1 },
  });
  const [list, json, sagas, history, unnamed] = await Promise.all([
    cli('dead-letters', 'list'),
    cli('dead-letters', 'list', '--json'),
    cli('sagas'),
    cli('sagas', 'show', 'walk', 'w1'),
    cli('dead-letters', 'discard'),
  ]);
  expect(list.stdout).toMatch(/key a\n.*parked after 1 attempt.*holding back 1 event\n +a {2}\[2J bug/);
  expect(sagas.stdout).toMatch(/^walk w1 {2}stuck at left.*: a wall\n$/);
  expect(history.stdout).toMatch(/left: done[^]*right: refused \(a wall\)[^]*left: stuck/);
  expect(unnamed.code).toBe(2);

  const letterOf = (key: string) => JSON.parse(json.stdout).find(({ event }: any) => event.key === key);
  expect(letterOf('a').event.payload).toBe('{"key":"a","n":1}');
  await Promise.all([
    cli('dead-letters', 'discard', String(letterOf('a').number)),
    cli('dead-letters', 'retry', letterOf('b').event.id),
    cli('sagas', 'retry'),
  ]);
  broken = false;
  expect(await box.drain(consumer)).toEqual([]);
  expect(await effects()).toEqual({ a: [2], b: [1, 2], c: [2] });
  expect((await box.sagas.get('walk', 'w1'))!.status).toBe('compensated');
});

test('a relay waits out a connection that is lost as it looks for a leftover slot', async () => {
  const { db, runOnce } = await configured(
    'postgres',
    `create sequence looks;
     create function cut() returns bool language sql as
       'select case when nextval(''looks'') = 1 then pg_terminate_backend(pg_backend_pid()) end';
     create view pg_replication_slots as select cut()::text as slot_name, '0/0'::pg_lsn as restart_lsn;
     do $$ begin execute format('alter database %I set search_path = public, pg_catalog', current_database()); end $$`,
  );
  await runOnce({});
  expect(await db.value('select last_value from public.looks')).toBe('2');
});
