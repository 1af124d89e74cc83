import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { tailrace } from '../../src/index.ts';
import { eventually, postgresDatabase, startTailrace, uniqueName, type PostgresDatabase } from '../support/index.ts';

const SEEDS = (process.env.TAILRACE_TEST_SEEDS ?? '1,2').split(',').map(Number);
const KEYS = 150;
const LARGE = `(select string_agg(md5(random()::text), '') from generate_series(1, 100))`;
const SCHEMA = `
  create table t (id int primary key, n int, body text) with (fillfactor = 20);
  alter table t alter body set storage external;
  create table log (n int, body text); alter table log replica identity full;
  insert into t select id, 0, id || ${LARGE} from generate_series(1, ${KEYS}, 2) id;
  insert into log select n % 5 from generate_series(1, 50) n`;

function seeded(seed: number) {
  const numbers = fc.sample(fc.noBias(fc.nat(1_000_000)), { seed, numRuns: 20_000 });
  let at = 0;
  return (below: number) => numbers[at++ % numbers.length]! % below;
}

/** Writes at random until the returned function is called. */
async function writers(db: PostgresDatabase, seed: number, { truncates }: { truncates: boolean }) {
  let writing = true;
  const write = async (random: (below: number) => number) => {
    const session = await db.session();
    const statement = () =>
      [
        `update t set n = n + 1 where id = ${random(KEYS)}`,
        `update t set n = n + 1 where id % 20 = ${random(20)}`,
        `update t set id = ${random(KEYS)} where id = ${random(KEYS)}`,
        `update t set body = ${LARGE} where id = ${random(KEYS)}`,
        `insert into t values (${random(KEYS)}, 0, ${LARGE}) on conflict do nothing`,
        `delete from t where id = ${random(KEYS)}`,
        `insert into log values (${random(5)})`,
        `delete from log where ctid = (select ctid from log where n = ${random(5)} limit 1)`,
        `select pg_sleep(${random(10) === 0 ? 0.2 : 0})`,
        truncates && random(40) === 0
          ? `truncate t; insert into t select id, 0, ${LARGE} from generate_series(1, ${KEYS}, 2) id`
          : 'select',
      ][random(10)];
    while (writing) {
      const statements = Array.from({ length: 1 + random(4) }, statement).join(';');
      const end = random(10) === 0 ? 'rollback' : 'commit';
      await session.sql(`begin; set local lock_timeout = 200; ${statements}; ${end}`).catch(async (error) => {
        // A taken key, a deadlock or a lock timeout.
        if (!['23505', '40P01', '55P03'].includes(error.code)) throw error;
        await session.sql('rollback');
      });
      await sleep(random(8));
    }
  };
  const all = Promise.all([1, 2, 3].map((writer) => write(seeded(seed * 10 + writer))));
  return () => ((writing = false), all);
}

async function shop() {
  const [db, replica] = await Promise.all([postgresDatabase(SCHEMA), postgresDatabase()]);
  const sinks = { out: { type: 'postgres' as const, url: replica.url, chunk_bytes: 8000 } };
  const config = { name: uniqueName('race'), source: { url: db.url }, sinks };
  const expectEqual = async () => {
    for (const rows of ['select id, n, md5(body) from t order by id', 'select * from log order by n']) {
      expect(await replica.sql(rows)).toEqual(await db.sql(rows));
    }
  };
  return { db, replica, config, app: tailrace(config), expectEqual };
}

test.each(SEEDS)('a copy in tiny chunks ends equal under random writers and kill -9 (seed %i)', async (seed) => {
  const { db, config, app, expectEqual } = await shop();
  const random = seeded(seed);
  const stopWriting = await writers(db, seed, { truncates: true });
  for (let round = 0; round < 6; round++) {
    const process = startTailrace(['run'], config);
    await process.printed('Streaming');
    await sleep(random(150));
    await process.kill();
  }
  await app.run({ once: true });
  await stopWriting();
  await app.run({ once: true });
  await expectEqual();
});

test('verify raises no false alarm under live writes, and still finds damage to a busy row', async () => {
  const { db, replica, config, app, expectEqual } = await shop();
  await db.sql(`insert into t values (1000, 0, ${LARGE})`);
  await startTailrace(['run'], config).printed('Streaming');
  const stopWriting = await writers(db, 1, { truncates: false });
  let busy = true;
  const hammer = (async () => {
    const session = await db.session();
    while (busy) await session.sql('update t set n = n + 1 where id = 1000; select pg_sleep(0.002)');
  })();
  for (let round = 0; round < 3; round++) expect((await app.verify()).out).toMatchObject({ equal: true });

  await eventually(() => replica.sql(`update t set body = 'damaged' where id = 1000; insert into log values (77)`));
  const { out } = await app.verify('out', { repair: true });
  expect(out!.tables).toMatchObject([
    { table: 'public.log', surplus: 1, missing: 0 },
    { table: 'public.t', stale: 1, examples: [{ kind: 'stale', key: 'id=1000', columns: ['body'] }] },
  ]);
  busy = false;
  await Promise.all([stopWriting(), hammer]);
  await app.wait();
  await expectEqual();
});
