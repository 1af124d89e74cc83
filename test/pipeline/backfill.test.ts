import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ask } from '../../src/pipeline/commands.ts';
import { brief, commitInvisibly, feed, largeText, startServerWithAbsentStandby } from '../postgres/feed.ts';
import { eventually, postgresDatabase } from '../support/index.ts';
import { crash, racedFlow } from './raced-flow.ts';

const TABLE = 'create table t (id int primary key, n int, body text)';
const ONE_BLOCK = 40_000;
const large = (...ids: number[]) => ids.map((id) => `insert into t values (${id}, 0, '${largeText()}')`).join(';');
const many = `insert into t select n, 0, 'row' from generate_series(1000, 3000) n`;

test.each([
  ['an update that leaves the large value alone', 'update t set n = 1 where id = 1'],
  ['a key change whose old key a new row takes', `update t set id = 3 where id = 1; ${large(1)}`],
  [
    'two rows that swap keys',
    'update t set id = 0 where id = 1; update t set id = 1 where id = 2; update t set id = 2 where id = 0',
  ],
  ['a delete', 'delete from t where id = 1'],
  ['a truncate', `truncate t; ${large(2)}`],
])('%s, on either side of the read of its chunk, ends right', async (_, statements) => {
  for (const moment of ['before readChunk', 'after readChunk'] as const) {
    const { db, hooks, once, expectEqual } = await racedFlow(`${TABLE}; ${large(1, 2)}`);
    hooks[moment] = (nth) => nth === 1 && db.sql(statements);
    await once();
    await expectEqual();
  }
});

test('a copy resumes where it was, and keeps the changes to the rows that it had sent', async () => {
  const { db, replica, hooks, reads, once, expectEqual } = await racedFlow(`${TABLE}; ${many}`, {
    chunk_bytes: ONE_BLOCK,
  });
  hooks['after readChunk'] = async (nth) => {
    if (nth !== 9) return;
    await eventually(async () => Number(await replica.value('select count(*) from t')) > 1000);
    await db.sql('update t set n = 1 where id = 1000; delete from t where id = 1001');
    await crash();
  };
  await once();
  await expectEqual();
  expect(reads.readChunk).toBeLessThan(9 + 8);
});

test('a row that moves into a block that is done survives a crash before it is read again', async () => {
  const schema = `${TABLE}; ${many}; ${large(1)}`;
  const { db, replica, hooks, once, expectEqual } = await racedFlow(schema, { chunk_bytes: ONE_BLOCK });
  hooks['before readChunk'] = async (nth) => {
    if (nth !== 3) return;
    // Its own block is filled up, so the new version has to go to the room made in the first.
    await db.sql(
      `insert into t select n, 0, 'row' from generate_series(4000, 4300) n; delete from t where id between 1000 and 1100`,
    );
    // Any query that runs meanwhile may keep a vacuum from removing them.
    await eventually(async () => {
      await db.sql('vacuum t');
      return (await db.value(`select relallvisible = relpages from pg_class where relname = 't'`)) === 't';
    });
    await (await db.session()).sql('update t set n = 1 where id = 1');
    expect(await db.value('select (ctid::text::point)[0] from t where id = 1')).toBe('0');
  };
  hooks['after lookUp'] = async (nth) => {
    if (nth !== 1) return;
    await eventually(async () => (await replica.value('select count(*) from t where id = 3000')) === '1');
    await crash();
  };
  await once();
  await expectEqual();
});

test('a row that is updated during every read does not keep the copy going', async () => {
  const { db, hooks, reads, once, expectEqual } = await racedFlow(`${TABLE}; ${large(1)}`);
  hooks['after readChunk'] = hooks['after lookUp'] = () => db.sql('update t set n = n + 1');
  await once();
  await expectEqual();
  expect(reads.lookUp).toBeLessThan(3);
});

test('a sweep does not delete a key that a row has moved to meanwhile', async () => {
  const { db, replica, hooks, reads, once, backfill, expectEqual } = await racedFlow(`${TABLE}; ${large(1)}`);
  await once();
  await replica.sql(`insert into t values (2, 0, 'stray'), (3, 0, 'stray')`);
  hooks['after lookUp'] = (nth) => nth === 1 && db.sql('update t set id = 2 where id = 1');
  await backfill();
  expect(reads.lookUp).toBeGreaterThan(0);
  await expectEqual();
});

test("verify finds a damaged large value in a row that moves out of the scan's way", async () => {
  const { db, replica, flow, hooks, reads, once } = await racedFlow(`${TABLE}; ${many}; ${large(1)}`, {
    chunk_bytes: ONE_BLOCK,
  });
  await once();
  await replica.sql(`update t set body = 'damaged' where id = 1`);
  const third = reads.readChunk + 3;
  hooks['before readChunk'] = (nth) =>
    nth === third &&
    db.sql(`insert into t select n, 0, 'row' from generate_series(4000, 5000) n; update t set n = 1 where id = 1`);
  const { verification } = await ask(flow, { kind: 'verify', repair: false }, new AbortController().signal);
  expect(verification!.tables).toMatchObject([{ stale: 1, examples: [{ key: 'id=1', columns: ['body'] }] }]);
});

test.each(['vacuum full t', 'alter table t alter n type bigint'])('a copy loses nothing to %s', async (rewrite) => {
  const { db, hooks, once, expectEqual } = await racedFlow(`${TABLE}; ${many}; delete from t where id < 2000`, {
    chunk_bytes: ONE_BLOCK,
  });
  hooks['before readChunk'] = (nth) => nth === 5 && db.sql(rewrite);
  await once();
  await expectEqual();
});

test('keys are compared by the database, and microseconds survive', async () => {
  const schema = `create extension citext; create table t (id citext, at timestamptz, code char(3), n int, body text, primary key (id, at, code));
    insert into t values ('b''\\', '2024-01-01 00:00:00.000001+00', 'x', 0, '${largeText()}'),
      ('A', '2024-01-01 00:00:00.000002+00', 'xy', 0, '${largeText()}')`;
  const { db, hooks, reads, once, expectEqual } = await racedFlow(schema);
  hooks['after readChunk'] = (nth) =>
    nth === 1 && db.sql('update t set id = lower(id::text), at = at + interval $$1 microsecond$$');
  await once();
  expect(reads.lookUp).toBeGreaterThan(0);
  await expectEqual();
});

test('a chunk is cut where its large values would take too much memory', async () => {
  const db = await postgresDatabase(
    `${TABLE}; insert into t select n, 0, repeat('x', 1000000) from generate_series(1, 30) n`,
  );
  const sizes: number[] = [];
  const copied = await feed(db.url, { write: (changes) => sizes.push(changes.length) }).once();
  expect(copied.map(({ after }) => after!.id)).toEqual(Array.from({ length: 30 }, (_, at) => at + 1));
  expect(Math.max(...sizes)).toBeLessThan(8);
});

test('a copy keeps to its rate', async () => {
  const db = await postgresDatabase(`${TABLE}; ${many}`);
  const startedAt = performance.now();
  expect(await feed(db.url, { sink: { copy_rate: 2000 } }).once()).toHaveLength(2001);
  expect(performance.now() - startedAt).toBeGreaterThan(1000);
});

test('a commit that queries do not see yet is waited for, across a crash and past xid 2^32', async () => {
  const server = await startServerWithAbsentStandby();
  await server.stop();
  await server.run(join(server.bin, 'pg_resetwal'), ['--epoch=3', 'data']);
  await server.start();
  const { db, replica, flow, reads, once, backfill, expectEqual } = await racedFlow(
    `${TABLE}; insert into t values (1, 0)`,
    { server },
  );
  expect(Number(await db.value('select pg_current_xact_id()'))).toBeGreaterThan(2 ** 32);
  await once();

  const reveal = await commitInvisibly(db, 'update t set n = 1');
  await once();
  expect([await db.value('select n from t'), await replica.value('select n from t')]).toEqual(['0', '1']);
  const readsBefore = reads.readChunk;
  const copied = backfill();
  await eventually(() => (flow.session?.busy.size ?? 0) > 0);
  await db.sql('insert into t values (2, 0)');
  await eventually(async () => (await replica.value('select count(*) from t')) === '2');
  expect(reads.readChunk).toBe(readsBefore);
  await reveal();
  await copied;
  await expectEqual();

  const body = largeText();
  const events = feed(db.url);
  const { next } = await events.start();
  const revealBoth = await commitInvisibly(
    db,
    `update t set body = '${body}' where id = 1; update t set n = 2 where id = 1`,
  );
  const asking = `select count(*) from pg_stat_activity where query like 'SELECT pg_current_snapshot()%'`;
  await eventually(async () => (await db.value(asking)) === '1');
  await revealBoth();
  expect(brief(await next()).at(-1)).toEqual(['update', { id: 1, n: 2, body }]);
});

test('a slot that is dropped just as it is being taken is a gap like any other', async () => {
  const { db, once, expectEqual } = await racedFlow(`${TABLE}; ${large(1)}`);
  await once();
  await db.sql('update t set n = 1');
  const blocker = await db.session();
  await blocker.sql('begin; lock table pg_publication_rel');
  const running = once();
  const ours = 'database = (select oid from pg_database where datname = current_database())';
  await eventually(async () => (await db.sql(`select from pg_locks where not granted and ${ours}`)).length > 0);
  await db.sql(
    'select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database()',
  );
  await blocker.sql('commit');
  await running;
  await expectEqual();
});

const slots = 'from pg_replication_slots where database = current_database()';
test.for([
  ['a gap', ({ db }) => eventually(() => db.sql(`select pg_drop_replication_slot(slot_name) ${slots}`))],
  [
    'the restore of its table',
    async ({ replica, once }) => {
      await replica.sql('create table old as table t');
      await once();
      await replica.sql('drop table t; alter table old rename to t');
    },
  ],
])('after %s, a replica never lays an update over a row that has missed a change', async ([, miss]) => {
  const raced = await racedFlow(`${TABLE}; ${large(1, 2)}`);
  const { db, replica, hooks, once, expectEqual } = raced;
  await once();
  await db.sql(`update t set body = '${largeText()}'`);
  await miss(raced);
  let meanwhile: unknown[] | undefined;
  hooks['before lookUp'] = () => eventually(() => meanwhile !== undefined);
  hooks['before readChunk'] = async () => {
    if (meanwhile) return;
    await db.sql(`update t set n = 1 where id = 1; update t set id = 3, n = 1 where id = 2; insert into t values (4)`);
    await eventually(async () => (await replica.value('select count(*) from t where id = 4')) === '1');
    meanwhile = await replica.sql('select id, md5(body) from t where n = 1');
  };
  await once();
  await expectEqual();
  expect(await db.sql('select id, md5(body) from t')).toEqual(expect.arrayContaining(meanwhile!));
});
