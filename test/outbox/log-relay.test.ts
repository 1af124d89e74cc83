import { describe, expect, test, vi } from 'vitest';
import { tailrace } from '../../src/index.ts';
import { purgeLog } from '../mysql/flavours.ts';
import { startMariadb } from '../servers/mariadb.ts';
import { cleanUp, eventually, owned } from '../support/index.ts';
import { Counted, counted, ENGINES, gate, running, setUp, topics, upTo } from './fixture.ts';

const NEWS = `create table news (id varchar(9) primary key, aggregatetype varchar(9), aggregateid varchar(9),
  type varchar(99), payload varchar(99))`;
/** The later the event, the lower its id. */
const insert = (key: string, n: number) =>
  `insert into news values ('${key}${99 - n}', 'counter', '${key}', 'counter.counted', '{"key": "${key}", "n": ${n}}')`;
const insertAndDelete = (key: string, n: number) =>
  `begin; ${insert(key, n)}; delete from news where id = '${key}${99 - n}'; commit`;
const log = { info() {}, warn() {}, error() {} };

describe.each(ENGINES)('%s', (engine) => {
  test('rows that are committed while the older ones are being sent follow in commit order', async () => {
    const { box, db, recorder, effects } = await setUp(engine, `${NEWS}; ${insert('a', 1)}; ${insert('z', 1)}`);
    const [sending, release] = [gate(), gate()];
    const consumer = recorder('recorder', {}, () => (sending.open(), release.opened));
    await running(box.relay({ relay: 'log', url: db.url, table: 'news', batchSize: 1, to: [consumer] }));
    await sending.opened;
    for (const sql of [insertAndDelete('m', 1), insert('m', 2), insert('m', 3), insert('z', 2)]) await db.sql(sql);
    release.open();
    await expect.poll(effects).toEqual({ a: [1], m: [1, 2, 3], z: [1, 2] });
  });
});

test.each(['slot', 'binlog'])(
  "after a lost %s, Tailrace's table is sent from its rows, and a user's waits until the loss is accepted",
  async (lost) => {
    const { db, emit } = await (lost === 'slot'
      ? setUp('postgres', NEWS)
      : setUp('mariadb', NEWS, { server: await owned(startMariadb()) }));
    const { kafka, published } = await topics();
    const warnings: string[] = [];
    const runOnce = (outbox: object = {}) =>
      tailrace(
        { name: 'shop', outbox: { url: db.url, schema: db.schema, relay: 'log', ...kafka, ...outbox } },
        { log: { ...log, warn: (_, message) => void warnings.push(message) } },
      ).run({ once: true });
    await emit(counted(['own'], 1));
    await db.sql(insert('k', 1));
    await runOnce();
    await runOnce({ table: 'news' });

    await emit(counted(['own'], 2, 2));
    await db.sql(`${insertAndDelete('gone', 1)}; ${insert('k', 2)}`);
    const drop =
      'select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database()';
    await (lost === 'slot' ? eventually(() => db.sql(drop)) : purgeLog(db as never));

    await runOnce();
    expect(warnings.join()).toContain('sent from the table');
    for (const n of [3, 5]) {
      await expect(runOnce({ table: 'news' })).rejects.toMatchObject({
        code: 'gap',
        remedy: expect.stringContaining('after_gap: drain'),
      });
      // Nothing more is lost while it waits.
      await db.sql(`${insertAndDelete('k', n)}; ${insert('k', n + 1)}`);
    }
    expect(await published()).toEqual({ own: [1, 2, 3], k: [1] });
    await runOnce({ table: 'news', after_gap: 'drain' });
    await runOnce({ table: 'news' });
    expect(await published()).toEqual({ own: [1, 2, 3], k: upTo(6) });
  },
);

test('wait covers the outbox: its pending rows, rows that are only in the log, and parked events', async () => {
  const { box, db, emit } = await setUp('postgres', NEWS);
  const { kafka, published } = await topics();
  const app = (outbox: object = {}) =>
    tailrace({ name: 'shop', outbox: { url: db.url, ...kafka, ...outbox } }, { log });
  await app().wait();
  await emit(Counted({ key: 'own', n: 1 }));
  const now = performance.now.bind(performance);
  const hurried = vi.spyOn(performance, 'now').mockImplementation(() => 100 * now());
  cleanUp(() => hurried.mockRestore());
  await expect(app().wait()).rejects.toThrow('Nobody is relaying tailrace.outbox');
  hurried.mockRestore();

  await Promise.all([app().wait('outbox'), running(box.relay({ to: kafka }))]);
  expect(await published()).toEqual({ own: [1] });

  const news = { relay: 'log', table: 'news' } as const;
  await running(box.relay({ ...news, url: db.url, to: kafka }));
  await app(news).wait();
  await db.sql(insertAndDelete('k', 1));
  await app(news).wait();
  expect(await published()).toEqual({ own: [1], k: [1] });

  await db.sql(`select tailrace.emit('not a topic', '7', 'placed', '{}')`);
  await expect(app().wait()).rejects.toThrow('was not delivered');
});
