import { describe, expect, test } from 'vitest';
import { hold } from '../../src/outbox/consume/hold.ts';
import { outbox } from '../../src/outbox/index.ts';
import { keyHashOf } from '../../src/outbox/message.ts';
import { Store } from '../../src/outbox/sql/store.ts';
import { startPgBouncer } from '../servers/pgbouncer.ts';
import { eventually, faultyProxy, owned, postgresDatabase } from '../support/index.ts';
import {
  connect,
  Counted,
  counted,
  ENGINES,
  gate,
  keysUpTo,
  leftOpen,
  running,
  setUp,
  topics,
  upTo,
} from './fixture.ts';

const everyKey = (keys: string[], n: number) => Object.fromEntries(keys.map((key) => [key, upTo(n)]));

describe.each(ENGINES)('%s', (engine) => {
  describe.each(['poll', 'log'] as const)('%s', (relay) => {
    test('the backlog and live events reach the topic once, in order and as written, across a restart', async () => {
      const { box, db, emit, count, logged } = await setUp(engine);
      const { kafka, records, published } = await topics();
      const keys = keysUpTo(7);
      const [id] = await emit(Counted({ key: 'é😀', n: 1, note: 'a "b"' }, { headers: { tenant: 'ü' } }));
      await emit(counted(keys, 300));
      const first = await running(box.relay({ relay, url: db.url, to: kafka, batchSize: 500 }));
      for (let n = 301; n <= 310; n++) await emit(counted(keys, 1, n));
      await expect(
        box.transaction((tx) => box.emit(tx, counted(['ghost'], 1)).then(() => Promise.reject(new Error('no')))),
      ).rejects.toThrow();
      await eventually(async () => (await count('outbox')) === 0);
      await first.stop();
      await emit(counted(keys, 5, 311));
      await running(box.relay({ relay, url: db.url, to: kafka }));
      await eventually(async () => (await count('outbox')) === 0);

      expect(await published()).toEqual({ ...everyKey(keys, 315), 'é😀': [1] });
      expect((await records()).find(({ key }) => key === 'é😀')).toMatchObject({
        value: '{"key":"é😀","n":1,"note":"a \\"b\\""}',
        headers: { id, type: 'counter.counted', tenant: 'ü' },
      });
      expect(logged).toEqual([]);
    });

    test('a late commit is not lost, and while it is open it holds back no other event', async () => {
      const { box, db, emit, count } = await setUp(engine);
      const { kafka, published } = await topics();
      await running(box.relay({ relay, url: db.url, to: kafka, batchSize: 400 }));
      await emit(counted(['early'], 1));
      await eventually(async () => (await count('outbox')) === 0);
      const commit = await leftOpen(box, (tx) => box.emit(tx, counted(['late'], 1)));
      // Enough for the poll relay to try several times to skip what it has sent.
      for (let round = 0; round < 4; round++) {
        await emit(counted(['busy'], 1100, 1 + round * 1100));
        await eventually(async () => (await count('outbox')) === 0);
      }
      await commit();
      await emit(counted(['late'], 1, 2));
      await eventually(async () => (await count('outbox')) === 0);
      expect(await published()).toEqual({ early: [1], late: [1, 2], busy: upTo(4400) });
    });
  });

  test('relays share the shards, and each key stays in order as they come and go', async () => {
    const { box, db, emit, count } = await setUp(engine);
    const seen: { relay: number; key: string; n: number }[] = [];
    const relays = await Promise.all(
      [0, 1].map((relay) =>
        running(
          box.relay({ batchSize: 7, to: [box.consumer('tally').on(Counted, (data) => seen.push({ relay, ...data }))] }),
        ),
      ),
    );
    const keys = keysUpTo(20);
    const shares = `select count(*) as share from ${db.schema}.leases where shard >= 0 group by owner`;
    let n = 0;
    await eventually(async () => {
      await emit(counted(keys, 1, ++n));
      return (
        (await db.sql(shares)).every(({ share }) => share === '32') &&
        new Set(seen.map(({ relay }) => relay)).size === 2
      );
    });
    await relays[0]!.stop();
    await emit(counted(keys, 1, ++n));
    await eventually(async () => (await count('outbox')) === 0);
    for (const key of keys) expect(seen.filter((event) => event.key === key).map((event) => event.n)).toEqual(upTo(n));
  });

  test('switching between the relays loses no event and repeats none', async () => {
    const { box, db, emit, count } = await setUp(engine);
    const { kafka, published } = await topics();
    let n = 0;
    for (const relay of ['log', 'poll', 'log'] as const) {
      await emit(counted(['k'], 1, ++n));
      const started = await running(box.relay({ relay, url: db.url, to: kafka }));
      await eventually(async () => (await count('outbox')) === 0);
      await emit(counted(['k'], 1, ++n));
      await eventually(async () => (await count('outbox')) === 0);
      await started.stop();
    }
    expect(await published()).toEqual({ k: upTo(6) });
  });

  test('with a retention, rows are marked, can be replayed with their ids, and are pruned when old', async () => {
    const { box, db, emit, count } = await setUp(engine);
    const { kafka, records } = await topics();
    const [a1, b1, a2] = await emit([...counted(['a', 'b'], 1), ...counted(['a'], 1, 2)]);
    const relay = await running(box.relay({ to: kafka, retention: '1d' }));
    await eventually(async () => (await count('outbox where published_at is not null')) === 3);
    await relay.stop();
    await db.sql(
      `update ${db.schema}.outbox set created_at = '2001-01-01', published_at = '2001-01-01' where id = '${b1}'`,
    );
    expect(await box.replay({ to: kafka, key: 'a' })).toBe(2);
    expect(await box.replay({ to: kafka, since: new Date('2000-01-01'), until: new Date('2002-01-01') })).toBe(1);
    const idsOf = async (key: string) =>
      (await records()).filter((record) => record.key === key).map(({ headers }) => headers.id);
    expect([await idsOf('a'), await idsOf('b')]).toEqual([
      [a1, a2, a1, a2],
      [b1, b1],
    ]);

    await running(box.relay({ to: kafka, retention: '1d' }));
    await expect.poll(() => count('outbox')).toBe(2);
  });

  test('a relay that is stuck in a send keeps no transaction open, and no insert waiting', async () => {
    const { box, db, emit } = await setUp(engine);
    const other = await setUp('postgres');
    const [sending, release] = [gate(), gate()];
    await emit(counted(['k'], 1));
    await running(box.relay({ to: [other.box.consumer('stuck').on(Counted, () => (sending.open(), release.opened))] }));
    await sending.opened;
    await emit(counted(['k', 'other'], 1, 2));
    const open =
      engine === 'postgres'
        ? `select count(*) from pg_stat_activity where datname = current_database() and state like 'idle in%'`
        : `select count(*) from information_schema.innodb_trx join information_schema.processlist on id = trx_mysql_thread_id
           where db = database() and command = 'Sleep'`;
    expect(await db.value(open)).toBe('0');
    release.open();
  });
});

test('an open writer in another database holds nothing back', async () => {
  const { box, emit, count, recorder } = await setUp('postgres');
  await (await postgresDatabase()).sql('begin; select pg_current_xact_id()');
  await running(box.relay({ to: [recorder()] }));
  await emit(counted(['k'], 1));
  await expect.poll(() => count('outbox')).toBe(0);
});

test('under an old snapshot, polls do not walk the rows that were sent', async () => {
  const { db, emit, count } = await setUp('postgres');
  await (await db.session()).sql('begin isolation level repeatable read; select 1');
  const { adapter } = connect(db.url);
  let poll = '';
  const watched = outbox({
    ...adapter,
    run: (statement, tx) => (
      statement.parts.join().includes('AS lines') && (poll = statement.parts[0]!),
      adapter.run(statement, tx)
    ),
  });
  await emit(counted(keysUpTo(100), 200));
  await running(watched.relay({ to: (await topics()).kafka }));
  await eventually(async () => (await count('outbox')) === 0);
  await eventually(
    async () => {
      const [{ Plan }] = JSON.parse((await db.value(`explain (analyze, buffers, format json) ${poll}`))!);
      expect(Plan['Shared Hit Blocks'] + Plan['Shared Read Blocks']).toBeLessThan(10);
    },
    { timeout: 10_000 },
  );
});

test('a row whose number was drawn in an earlier transaction is not overtaken by the later ones of its key', async () => {
  const { box, db } = await setUp(
    'postgres',
    'create table news (id bigserial primary key, aggregate_type text, aggregate_id text, type text, payload text)',
  );
  const { kafka, published } = await topics();
  const row = (key: string, n: number | string) =>
    `'counter', '${key}', 'counted', json_build_object('key', '${key}', 'n', ${n})`;
  const early = await db.value(`select nextval('news_id_seq')`);
  await running(box.relay({ table: 'news', to: kafka, batchSize: 400 }));
  const send = async (insert: string) => {
    await db.sql(insert);
    await eventually(async () => (await db.value('select count(*) from news')) === '0');
  };
  await send(`insert into news select nextval('news_id_seq'), ${row('busy', 'n')} from generate_series(1, 3000) n`);
  await send(`insert into news values (${early}, ${row('late', 1)}), (default, ${row('late', 2)})`);
  expect((await published()).late).toEqual([1, 2]);
});

test('an event that the broker will never take is parked with its key, and an outage parks nothing', async () => {
  const { box, db, count, emit, logged } = await setUp('postgres');
  const { kafka, published } = await topics();
  const broker = await faultyProxy(`kafka://${kafka.brokers[0]}`);
  broker.refuse();
  await emit(counted(['big', 'fine'], 1));
  await db.sql(
    `select tailrace.emit('counter', 'big', 'counter.counted', (select string_agg(md5(n::text), '') from generate_series(1, 200000) n))`,
  );
  await db.sql(`select tailrace.emit('no spaces allowed', 'k', 'odd', '{}')`);
  await emit(counted(['big', 'fine'], 2, 2));
  await running(box.relay({ to: { ...kafka, brokers: [`127.0.0.1:${broker.port}`] } }));
  await eventually(() => logged.length >= 3);
  expect([await count('outbox'), await count('dead_letters')]).toEqual([8, 0]);

  broker.heal();
  await eventually(async () => (await count('outbox')) === 0);
  await emit(counted(['big', 'fine'], 1, 4));
  await eventually(async () => (await count('outbox')) === 0);
  expect(await published()).toEqual({ big: [1], fine: [1, 2, 3, 4] });
  const letters = await box.deadLetters.list();
  expect(letters).toMatchObject([
    {
      consumer: 'relay:tailrace.outbox',
      status: 'parked',
      holding: 3,
      error: expect.stringContaining('max.message.bytes'),
    },
    { status: 'parked', error: expect.stringContaining('which Kafka does not allow') },
  ]);
  await box.deadLetters.discard({ ids: [letters[0]!.number] });
  await expect.poll(published).toEqual({ big: [1, 2, 3, 4], fine: [1, 2, 3, 4] });
});

test('a key that another relay has parked is held back by a relay that never saw the parked event', async () => {
  const { box, db, count, emit } = await setUp('postgres');
  const { kafka, published } = await topics();
  await running(box.relay({ to: kafka }));
  await emit(counted(['k'], 1));
  await eventually(async () => (await count('outbox')) === 0);
  // What a relay whose lease has run out leaves behind.
  const store = new Store(connect(db.url).adapter);
  const message = { id: 'big', aggregate: 'counter', key: 'k', type: 'counter.counted', payload: '', headers: {} };
  const parked = { message, keyHash: keyHashOf(message), attempts: 2, error: 'too large', retryInMs: null };
  await hold(store, store.run, 'relay:tailrace.outbox', parked);

  await emit(counted(['k', 'other'], 1, 2));
  await eventually(async () => (await count('outbox')) === 0);
  expect(await published()).toEqual({ k: [1], other: [2] });
  await box.deadLetters.discard('all');
  await expect.poll(published).toEqual({ k: [1, 2], other: [2] });
});

test('emit, two poll relays and the inbox work behind PgBouncer in transaction mode', async () => {
  const { boxAt, db, recorder, effects } = await setUp('postgres');
  const bouncer = await owned(startPgBouncer(db.url));
  const boxes = [boxAt(bouncer.url), boxAt(bouncer.url)];
  for (const box of boxes)
    await running(box.migrate().then(() => box.relay({ to: [recorder('recorder', {}, undefined, box)] })));
  const keys = keysUpTo(8);
  await Promise.all(
    keys.map(async (key, at) => {
      const box = boxes[at % 2]!;
      for (const n of upTo(10)) await box.transaction((tx) => box.emit(tx, Counted({ key, n })));
    }),
  );
  await expect.poll(effects).toEqual(everyKey(keys, 10));
  expect(await connect(bouncer.url).pool.query('select from pg_prepared_statements')).toMatchObject({ rowCount: 0 });
});
