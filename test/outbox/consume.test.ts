import { describe, expect, test } from 'vitest';
import { Outage } from '../../src/outbox/index.ts';
import { eventually, faultyProxy } from '../support/index.ts';
import { Counted, counted, ENGINES, gate, keysUpTo, running, setUp, upTo } from './fixture.ts';

const ID = '0b0e9c1e-55a7-4b36-9d3c-7f1c2f0d8a11';

describe.each(ENGINES)('%s', (engine) => {
  test.each([1, 20])('each event takes effect once, in its key’s order, with %i to a transaction', async (batch) => {
    const { box, emit, recorder, effects, count } = await setUp(engine);
    const again = Counted({ key: 'again', n: 1 }, { id: ID });
    await emit([again, ...counted(keysUpTo(12), 10), again]);
    await box.drain(recorder('recorder', { batch }));
    await emit([again, Counted({ key: 'again', n: 2 })]);
    await box.drain(recorder('recorder', { batch }));
    expect(await effects()).toEqual({
      again: [1, 2],
      ...Object.fromEntries(keysUpTo(12).map((key) => [key, upTo(10)])),
    });
    expect([await count('outbox'), await count('outbox_keys')]).toEqual([0, 0]);
  });

  test('of deliveries that race, one runs; and if that one rolls back, another', async () => {
    const { box } = await setUp(engine);
    const [begun, fail] = [gate(), gate()];
    const doomed = box.once('hooks', 'delivery-1', async () => {
      begun.open();
      await fail.opened;
      throw new Error('rolled back');
    });
    await begun.opened;
    let runs = 0;
    const racers = [1, 2, 3].map(() => box.once('hooks', 'delivery-1', () => runs++));
    fail.open();
    await expect(doomed).rejects.toThrow('rolled back');
    expect((await Promise.all(racers)).filter(Boolean)).toEqual([true]);
    expect(runs).toBe(1);
  });

  test('ids that differ only in case, in a trailing space or far along are different ids', async () => {
    const { box } = await setUp(engine);
    const ids = ['a', 'A', 'a ', 'á', 'a\0', `${'x'.repeat(5000)}1`, `${'x'.repeat(5000)}2`];
    for (const expected of [true, false]) {
      for (const id of ids) expect(await box.once('hooks', id, () => {}), id).toBe(expected);
    }
    expect(await box.once('Hooks', 'a', () => {})).toBe(true);
  });

  test('pruning forgets only the old ids of its own consumer', async () => {
    const { box, db } = await setUp(engine);
    for (const consumer of ['hooks', 'other']) await box.once(consumer, 'old', () => {});
    await db.sql(`update ${db.schema}.inbox set received_at = '2001-01-01'`);
    await box.once('hooks', 'new', () => {});
    await box.pruneInbox('hooks', '1d');
    const runs = [
      ['hooks', 'old'],
      ['hooks', 'new'],
      ['other', 'old'],
    ].map(([name, id]) => box.once(name!, id!, () => {}));
    expect(await Promise.all(runs)).toEqual([true, false, false]);
  });

  test.each([1, 20])(
    'a poison event is parked with the rest of its key while others flow, with %i to a transaction',
    async (batch) => {
      const { box, emit, recorder, effects } = await setUp(engine);
      let broken = true;
      const consumer = recorder('recorder', { attempts: 3, batch }, async ({ key, n }, tx) => {
        if (!broken || key === 'fine' || n !== 2) return;
        await tx.query(`insert into effects (k, n) values ('half done', 0)`);
        throw new Error('half an emoji \ud83d and a NUL \0');
      });
      await emit(counted(['mended', 'hopeless', 'fine'], 3));
      await box.drain(consumer);
      await emit(counted(['mended', 'hopeless', 'fine'], 1, 4));
      const letters = (await box.drain(consumer)).sort((a, b) => a.event.key!.localeCompare(b.event.key!));
      const parked = { status: 'parked', attempts: 3, holding: 2, error: 'half an emoji � and a NUL �' };
      expect(letters).toMatchObject([
        { ...parked, event: { key: 'hopeless' } },
        { ...parked, event: { key: 'mended' } },
      ]);
      expect(await effects()).toEqual({ mended: [1], hopeless: [1], fine: [1, 2, 3, 4] });

      broken = false;
      expect(await box.deadLetters.discard({ ids: [letters[0]!.number] })).toBe(1);
      expect(await box.deadLetters.retry({ ids: [letters[1]!.event.id] })).toBe(1);
      await emit(counted(['mended'], 1, 5));
      expect(await box.drain(consumer)).toEqual([]);
      expect(await effects()).toEqual({ mended: [1, 2, 3, 4, 5], hopeless: [1, 3, 4], fine: [1, 2, 3, 4] });
    },
  );

  test('a backoff holds back its own key only', async () => {
    const { box, emit, recorder, effects } = await setUp(engine);
    let failures = 1;
    const consumer = recorder('recorder', { backoff: '1h' }, ({ key }) => {
      if (key === 'slow' && failures-- > 0) throw new Error('not yet');
    });
    await running(box.relay({ to: [consumer], batchSize: 10 }));
    await emit([...counted(['slow'], 30), ...counted(['quick'], 2)]);
    await expect.poll(effects).toEqual({ quick: [1, 2] });
    expect(await box.deadLetters.list()).toMatchObject([{ status: 'retrying', attempts: 1, holding: 29 }]);
    expect(await box.deadLetters.discard('all')).toBe(0);
    await box.deadLetters.retry();
    await expect.poll(effects).toEqual({ quick: [1, 2], slow: upTo(30) });
  });

  test('an outage of the database, or one that a handler reports, spends no attempt', async () => {
    const { box, boxAt, db, emit, recorder, effects, logged } = await setUp(engine);
    const proxy = await faultyProxy(db.url);
    let calls = 0;
    const trouble = async () => {
      calls++;
      if (calls === 1) proxy.refuse();
      if (calls === 2 || calls === 3) throw new Outage('The card processor is down.');
    };
    await running(box.relay({ to: [recorder('recorder', { attempts: 1 }, trouble, boxAt(proxy.url))] }));
    await emit(counted(['k'], 3));
    await eventually(() => logged.some((line) => line.includes('paused')));
    proxy.heal();
    await expect.poll(effects).toEqual({ k: [1, 2, 3] });
    expect(await box.deadLetters.list()).toEqual([]);
    expect(logged.join()).toContain('The card processor is down.');
  });

  test('handlers that deadlock are run again, at no cost', async () => {
    const { box, emit, recorder, effects } = await setUp(
      engine,
      'create table locks (id int primary key); insert into locks values (1), (2)',
    );
    const holding = { a: gate(), b: gate() };
    const consumer = recorder('recorder', { attempts: 1 }, async ({ key }, tx) => {
      if (engine === 'postgres') await tx.query(`set local deadlock_timeout = '20ms'`);
      await tx.query(`select id from locks where id = ${key === 'a' ? 1 : 2} for update`);
      holding[key as 'a'].open();
      await Promise.all([holding.a.opened, holding.b.opened]);
      await tx.query(`select id from locks where id = ${key === 'a' ? 2 : 1} for update`);
    });
    await emit(counted(['a', 'b'], 1));
    expect(await box.drain(consumer)).toEqual([]);
    expect(await effects()).toEqual({ a: [1], b: [1] });
  });
});

test('a handler that swallows an SQL error is not taken to have succeeded', async () => {
  const { box, emit, effects } = await setUp('postgres');
  const consumer = box.consumer('careless', { attempts: 2 }).on(Counted, async (_, { tx }) => {
    await tx.query(`insert into effects (k, n) values ('k', 1)`);
    await tx.query('select 1 / 0').catch(() => {});
  });
  await emit(counted(['k'], 1));
  expect(await box.drain(consumer)).toMatchObject([{ status: 'parked', error: expect.stringContaining('swallowed') }]);
  expect(await effects()).toEqual({});
});

test('under REPEATABLE READ, the loser of a race is still told that it was a repeat', async () => {
  const { boxAt, db } = await setUp('postgres');
  await db.sql(`alter database ${db.name} set default_transaction_isolation = 'repeatable read'`);
  const box = boxAt(db.url);
  const [begun, finish] = [gate(), gate()];
  const winner = box.once('hooks', 'x', () => (begun.open(), finish.opened));
  await begun.opened;
  const loser = box.once('hooks', 'x', () => {});
  await eventually(
    async () =>
      (await db.value(
        `select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`,
      )) === '1',
  );
  finish.open();
  expect([await winner, await loser]).toEqual([true, false]);
});

test('with onPoison "skip", later events pass a parked one, and a payload that fails its schema says why', async () => {
  const { box, db, emit, recorder, effects } = await setUp('postgres');
  await db.sql(`select tailrace.emit('counter', 'k', 'counter.counted', '{"key": "k", "n": "one"}')`);
  await emit(counted(['k'], 2, 2));
  const letters = await box.drain(recorder('recorder', { onPoison: 'skip', attempts: 2 }));
  expect(letters).toMatchObject([{ holding: 0, error: expect.stringMatching(/Invalid counter.counted event: n:/) }]);
  expect(await effects()).toEqual({ k: [2, 3] });
});

test('each consumer gets every event, and the failure of one does not repeat it for the other', async () => {
  const { box, emit, recorder, effects } = await setUp('postgres');
  await emit(counted(['k'], 2));
  const failing = box.consumer('failing').on(Counted, () => Promise.reject(new Error('no')));
  expect(await box.drain(recorder(), failing)).toMatchObject([{ consumer: 'failing', attempts: 10, holding: 1 }]);
  expect(await effects()).toEqual({ k: [1, 2] });
});
