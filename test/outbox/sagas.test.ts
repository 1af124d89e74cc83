import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { command, Refusal, saga, simulate } from '../../src/outbox/index.ts';
import { eventually } from '../support/index.ts';
import { ENGINES, running, setUp, type Engine, type Tx } from './fixture.ts';

const Trip = z.object({ id: z.string() });
const key = ({ id }: { id: string }) => id;
const Book = command('hotel.book', { schema: Trip, key, reply: z.object({ room: z.int() }) });
const Cancel = command('cancellation.cancel', { schema: Trip.extend({ room: z.int().optional() }), key });
const Charge = command('card.charge', { schema: Trip.extend({ room: z.int() }), key });
const Refund = command('card.refund', { schema: Trip, key });
const Greet = command('mail.greet', { schema: Trip, key });

const hotel = saga('trip', { input: Trip, id: key }).step('hotel', {
  do: ({ input }) => Book(input),
  undo: ({ input, hotel }) => Cancel({ ...input, room: hotel?.room }),
  timeout: '1h',
  undoRetry: { attempts: 2, backoff: 0 },
});
const trip = hotel.step('card', {
  do: ({ input, hotel }) => Charge({ ...input, room: hotel.room }),
  undo: ({ input }) => Refund(input),
  timeout: '2h',
  retry: { attempts: 2, backoff: '1m' },
});

describe('simulated', () => {
  const types = ({ sent }: { sent: { type: string }[] }) => sent.map(({ type }) => type);

  test('later steps see earlier replies, and repeated replies change nothing', async () => {
    const run = await simulate(trip, { id: 't' });
    await run.reply('hotel', { room: 7 });
    await run.reply('hotel', { room: 8 });
    await run.reply('card');
    await run.advance('9d');
    expect(run.sent.map(({ data }) => data)).toEqual([{ id: 't' }, { id: 't', room: 7 }]);
    expect(run.status).toBe('completed');
  });

  test('a refusal undoes the earlier steps, and not the refused one', async () => {
    const run = await simulate(trip, { id: 't' });
    await run.reply('hotel', { room: 7 });
    await run.refuse('card', 'declined');
    expect(run.sent.at(-1)).toEqual({ step: 'hotel', type: 'cancellation.cancel', data: { id: 't', room: 7 } });
    await run.undone('hotel');
    expect([run.status, run.failure, run.sent.length]).toEqual([
      'compensated',
      { step: 'card', reason: 'declined' },
      3,
    ]);
  });

  test('a timeout is retried by its rule, then undone with the rest in reverse, and its late reply is ignored', async () => {
    const run = await simulate(trip, { id: 't' });
    await run.advance('59m');
    await run.reply('hotel', { room: 7 });
    await run.advance('2h');
    expect(types(run)).toEqual(['hotel.book', 'card.charge']);
    await run.advance('121m');
    await run.reply('card');
    expect(types(run)).toEqual(['hotel.book', 'card.charge', 'card.charge', 'card.refund']);
    await run.undone('card');
    await run.undone('hotel');
    expect([run.status, types(run).at(-1)]).toEqual(['compensated', 'cancellation.cancel']);
  });

  test('a compensation that keeps failing is stuck until it is retried, or its reply turns up', async () => {
    for (const retried of [true, false]) {
      const run = await simulate(trip, { id: 't' });
      await run.advance('9d');
      expect([run.status, types(run)]).toEqual(['stuck', ['hotel.book', 'cancellation.cancel', 'cancellation.cancel']]);
      if (retried) await run.retry();
      expect([run.status, run.sent.length]).toEqual(retried ? ['compensating', 4] : ['stuck', 3]);
      await run.undone('hotel');
      expect(run.status).toBe('compensated');
    }
  });

  test('a step that cannot be undone is waited for, unless it has a timeout', async () => {
    const waiting = await simulate(hotel.step('mail', { do: ({ input }) => Greet(input) }), { id: 't' });
    const hasty = await simulate(hotel.step('mail', { do: ({ input }) => Greet(input), timeout: '1m' }), { id: 't' });
    for (const run of [waiting, hasty]) {
      await run.reply('hotel', { room: 7 });
      await run.advance('30m');
      await run.reply('mail');
    }
    expect([waiting.status, hasty.status, hasty.history.at(-1)!.what]).toEqual([
      'completed',
      'compensating',
      'done too late',
    ]);
  });

  test('endless retries keep the history short', async () => {
    const run = await simulate(
      saga('mail', { input: Trip, id: key }).step('mail', {
        do: ({ input }) => Greet(input),
        timeout: '1s',
        retry: 'forever',
      }),
      { id: 't' },
    );
    await run.advance('2d');
    expect(run.sent.length).toBeGreaterThan(280);
    expect([run.status, run.history.length]).toEqual(['running', 200]);
  });

  test('mistakes are named', async () => {
    expect(() => trip.step('card', { do: ({ input }) => Greet(input) })).toThrow('"card" is taken');
    await expect(simulate(trip, { id: 7 as never })).rejects.toThrow('Invalid input of saga trip: id:');
    await expect((await simulate(trip, { id: 't' })).reply('hotel', { room: '7' as never })).rejects.toThrow(
      'Invalid reply to step hotel: room:',
    );
    const dated = saga('dated', { input: z.coerce.date(), id: () => 1 }).step('mail', { do: () => Greet({ id: 't' }) });
    await expect(simulate(dated, '2020-01-01')).rejects.toThrow('JSON cannot hold Date');
    const run = await simulate(hotel.step('mail', { do: () => Greet({ id: 7 as never }) }), { id: 't' });
    await run.reply('hotel', { room: 7 });
    expect([run.status, run.history.at(-1)!.detail]).toEqual(['stuck', expect.stringContaining('Invalid mail.greet')]);
  });
});

async function agency(engine: Engine) {
  const made = await setUp(engine);
  const { box, db } = made;
  const faults: Partial<Record<string, Error>> = {};
  const act = async (what: string, tx: Tx) => {
    await tx.query(`insert into effects (k, n) values ('${what}', 1)`);
    if (faults[what]) throw faults[what];
  };
  return {
    ...made,
    faults,
    participants: box
      .consumer('participants', { attempts: 1 })
      .answer(Book, (_, { tx }) => act('book', tx).then(() => ({ room: 7 })))
      .answer(Cancel, (_, { tx }) => act('cancel', tx))
      .answer(Charge, (_, { tx }) => act('charge', tx))
      .answer(Refund, (_, { tx }) => act('refund', tx))
      .answer(Greet, (_, { tx }) => act('greet', tx)),
    orchestrator: (definition: typeof hotel = trip) =>
      box.consumer('orchestrator').orchestrate(definition, {
        completed: (_, { tx }) => act('completed', tx),
        compensated: (_, { tx, failure }) => act(`compensated: ${failure.reason}`, tx),
      }),
    start: (id = 't') => box.transaction((tx) => box.start(tx, trip, { id })),
    acts: async () => (await db.sql('select k from effects order by seq')).map(({ k }) => k),
    timeOut: () => db.sql(`update ${db.schema}.sagas set wake_at = '2001-01-01' where wake_at is not null`),
  };
}

describe.each(ENGINES)('%s', (engine) => {
  test('a saga starts with its transaction, once for each id, and runs to its end', async () => {
    const { box, start, participants, orchestrator, acts, count } = await agency(engine);
    await expect(
      box.transaction((tx) => box.start(tx, trip, { id: 't' }).then(() => Promise.reject(new Error('no')))),
    ).rejects.toThrow('no');
    const finished = await box.transaction((tx) => Promise.resolve(tx));
    await expect(box.start(finished, trip, { id: 't' })).rejects.toThrow('needs an open transaction');
    expect((await Promise.all([start(), start()])).filter(Boolean)).toHaveLength(1);
    expect(await box.sagas.list()).toMatchObject([{ name: 'trip', id: 't', status: 'running', step: 'hotel' }]);

    expect(await box.drain(participants, orchestrator())).toEqual([]);
    expect(await acts()).toEqual(['book', 'charge', 'completed']);
    expect(await box.sagas.get('trip', 't')).toMatchObject({ status: 'completed', replies: { hotel: { room: 7 } } });

    await start('running');
    await box.sagas.prune(0);
    expect([await count('sagas'), await count('saga_steps')]).toEqual([1, 0]);
  });

  test('a refusal rolls its handler back; a refused compensation is stuck, and can be retried', async () => {
    const { box, start, participants, orchestrator, acts, faults } = await agency(engine);
    Object.assign(faults, { charge: new Refusal('declined'), cancel: new Refusal('the desk is closed') });
    await start();
    await box.drain(participants, orchestrator());
    expect(await acts()).toEqual(['book']);
    expect(await box.sagas.counts()).toEqual({ running: 0, compensating: 0, stuck: 1 });

    delete faults.cancel;
    expect(await box.sagas.retry({ name: 'trip', id: 't' })).toBe(1);
    await box.drain(participants, orchestrator());
    expect(await acts()).toEqual(['book', 'cancel', 'compensated: declined']);
  });

  test('when a compensation arrives before its command, neither runs', async () => {
    const { box, start, participants, orchestrator, acts, faults, timeOut } = await agency(engine);
    faults.book = new Error('a bug');
    await start();
    expect(await box.drain(participants, orchestrator())).toHaveLength(1);
    await timeOut();
    await box.drain(participants, orchestrator());
    delete faults.book;
    await box.deadLetters.retry();
    expect(await box.drain(participants, orchestrator())).toEqual([]);
    expect(await acts()).toEqual(['compensated: timed out']);
  });

  test('a command that is sent again after a lost reply runs once, and one that timed out is undone', async () => {
    for (const [timeouts, expected] of [
      [2, ['book', 'charge', 'completed']],
      [3, ['book', 'charge', 'refund', 'cancel', 'compensated: timed out']],
    ] as const) {
      const { box, db, start, participants, orchestrator, acts, faults, timeOut } = await agency(engine);
      faults.charge = new Error('not yet');
      await start();
      await box.drain(participants, orchestrator());
      delete faults.charge;
      await box.deadLetters.retry();
      await box.drain(participants);
      for (let fired = 1; fired <= timeouts; fired++) {
        await timeOut();
        // With only the orchestrator listening, the second attempt is lost too.
        await (timeouts === 3 && fired === 2 ? box.drain(orchestrator()) : box.drain(participants, orchestrator()));
      }
      expect(await acts()).toEqual(expected);
      expect(await db.value(`select wake_at from ${db.schema}.sagas`)).toBeNull();
    }
  });

  test('a timer fires once, whichever of several orchestrators is running by then', async () => {
    const { box, start, participants, orchestrator, acts, timeOut, db } = await agency(engine);
    const ids = ['a', 'b', 'c', 'd', 'e', 'f'];
    for (const id of ids) await start(id);
    await db.sql(`delete from ${db.schema}.outbox`);
    await timeOut();
    await Promise.all([1, 2, 3].map(() => running(box.relay({ to: [participants, orchestrator()] }))));
    await eventually(async () => (await box.sagas.list()).length === 0);
    expect(await acts()).toEqual(ids.map(() => 'compensated: timed out'));
    for (const id of ids) {
      expect((await box.sagas.get('trip', id))!.history.map(({ what }) => what)).toEqual([
        'sent',
        'timed out',
        'sent undo',
        'undone',
      ]);
    }
  });
});

test('an invalid reply is parked by itself, and the saga still hears its later replies', async () => {
  const { box, db, start, participants, orchestrator, acts, timeOut } = await agency('postgres');
  await start();
  await db.sql(`update tailrace.outbox set aggregate_type = 'saga.trip', event_type = 'saga.reply', headers = null,
    payload = '{"outcome": "done", "data": {"room": "seven"}, "saga": ' || (headers ->> 'saga') || '}'`);
  await db.sql(`select tailrace.emit('saga.trip', 't', 'saga.reply', 'not JSON')`);
  await box.drain(participants, orchestrator());
  await timeOut();
  expect(await box.drain(participants, orchestrator())).toMatchObject([
    { holding: 0, error: expect.stringContaining('Invalid reply to step hotel') },
    { holding: 0, error: expect.stringContaining('JSON') },
  ]);
  expect(await acts()).toEqual(['compensated: timed out']);
});

test('a command whose commit fails, or that waits behind a parked event, leaves no note and no reply', async () => {
  const { box, db, start, emit, participants, orchestrator, acts, count } = await agency('postgres');
  await db.sql(`alter table effects add constraint once unique (k) deferrable initially deferred;
    insert into effects (k) values ('book')`);
  await emit(Book({ id: 'held' }));
  await start('held');
  await start('failing');
  const letters = await box.drain(participants, orchestrator());
  expect(Object.fromEntries(letters.map(({ event, holding }) => [event.key, holding]))).toEqual({
    failing: 0,
    held: 1,
  });
  expect([await count('saga_steps'), await acts()]).toEqual([0, ['book']]);

  await db.sql('alter table effects drop constraint once; delete from effects');
  await box.deadLetters.retry();
  await box.drain(participants, orchestrator());
  expect((await acts()).map(String).sort().join(' ')).toBe('book book book charge charge completed completed');
});

test('a saga in flight survives a deploy that adds steps before and after it', async () => {
  const { box, start, participants, orchestrator, acts } = await agency('postgres');
  await start();
  const deployed = saga('trip', { input: Trip, id: key })
    .step('greeting', { do: ({ input }) => Greet(input) })
    .step('hotel', { do: ({ input }) => Book(input) })
    .step('card', { do: ({ input, hotel }) => Charge({ ...input, room: hotel.room }) })
    .step('farewell', { do: ({ input }) => Greet(input) });
  await box.drain(participants, orchestrator(deployed));
  expect(await acts()).toEqual(['book', 'greet', 'charge', 'greet', 'completed']);
});

test("a command that waits out a backoff blocks no event of its key, and joins the key's order when it is due", async () => {
  const { box, emit, start, participants, orchestrator, acts, faults, timeOut } = await agency('postgres');
  const correlations: string[] = [];
  const audit = box.consumer('audit').on(Charge, (_, { correlationId }) => correlations.push(correlationId));
  faults.charge = new Refusal('try later', { retry: true });
  await start();
  await box.drain(participants, orchestrator(), audit);
  delete faults.charge;
  await emit(Refund({ id: 't' }));
  await box.drain(participants, orchestrator(), audit);
  expect(await acts()).toEqual(['book', 'refund']);
  await timeOut();
  await box.drain(participants, orchestrator(), audit);
  expect(await acts()).toEqual(['book', 'refund', 'charge', 'completed']);
  expect(correlations).toEqual(['t', 't']);
});
