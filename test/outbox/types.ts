// Never run. `tsc` must find each of these mistakes, and nothing else.
import { Kysely } from 'kysely';
import pg from 'pg';
import { z } from 'zod';
import { command, event, fromKysely, fromPg, outbox, saga, simulate } from '../../src/outbox/index.ts';

const Placed = event('order.placed', {
  schema: z.object({ id: z.string(), at: z.iso.date().transform((text) => new Date(text)) }),
  key: ({ id }) => id,
});
const Charge = command('card.charge', {
  schema: z.object({ cents: z.int() }),
  key: null,
  reply: z.object({ receipt: z.string() }),
});
const pool = new pg.Pool();
const box = outbox(fromPg(pool));
declare const kysely: Kysely<object>;

// @ts-expect-error A pool is not a transaction.
void box.emit(pool, Placed({ id: '1', at: '2020-01-01' }));
// @ts-expect-error Nor is Kysely's root.
void outbox(fromKysely(kysely)).emit(kysely, []);
// @ts-expect-error A field is missing.
Placed({ id: '1' });
box.consumer('c').on(Placed, ({ at }, { tx }) => tx.query('select $1', [at.getTime()]));
// @ts-expect-error The reply has the wrong shape.
box.consumer('c').answer(Charge, () => ({ receipt: 1 }));

const paid = saga('s', { input: z.object({ cents: z.int() }), id: () => 1 }).step('pay', {
  do: ({ input }) => Charge(input),
  // @ts-expect-error After a timeout, there is no reply.
  undo: ({ pay }) => Charge({ cents: pay.receipt.length }),
});
// @ts-expect-error No such step came before.
paid.step('again', { do: ({ later }) => Charge({ cents: later }) });
// @ts-expect-error A step sends a command, not an event.
paid.step('again', { do: () => Placed({ id: '1', at: '' }) });
// @ts-expect-error The input has the wrong shape.
void box.transaction((tx) => box.start(tx, paid, { cents: '1' }));
// @ts-expect-error No such step.
void (await simulate(paid, { cents: 1 })).reply('ship');
