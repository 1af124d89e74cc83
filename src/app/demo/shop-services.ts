import pg from 'pg';
import * as z from 'zod';
import { silentLogger } from '../../change/logger.ts';
import { command, event, fromPg, outbox, Refusal, saga, type Running } from '../../outbox/index.ts';
import { sale } from './shop.ts';

const MAILER_ATTEMPTS = 2;

const order = z.object({ id: z.string(), total: z.string() });
const about = { schema: order, key: ({ id }: z.infer<typeof order>): string => id };
const placed = event('order.placed', { ...about, schema: order.extend({ email: z.string() }) });
const charge = command('payment.charge', about);
const refund = command('payment.refund', about);
const dispatch = command('parcel.dispatch', about);

const checkout = saga('checkout', { input: order, id: about.key })
  .step('charge', { do: ({ input }) => charge(input), undo: ({ input }) => refund(input) })
  .step('dispatch', { do: ({ input }) => dispatch(input), retry: { attempts: 3, backoff: '2s' } });

/** The shop's own code: it emits an event with each order, mails a receipt for it, and checks it out in a saga. */
export class ShopServices implements AsyncDisposable {
  /** Mail to this address fails until it has become a dead letter, and works when somebody retries that. */
  static readonly FULL_MAILBOX: string = 'full@example.com';
  readonly #pool: pg.Pool;
  readonly #outbox;
  readonly #running: Running[] = [];
  #bounces = 0;

  constructor(url: string) {
    this.#pool = new pg.Pool({ connectionString: url }).on('error', () => {});
    this.#outbox = outbox(fromPg(this.#pool), { log: silentLogger });
  }

  /** With brokers, `tailrace run` relays the events. Without, this process does. */
  async start(brokers: string[] | undefined): Promise<void> {
    await this.#outbox.migrate();
    const mailer = this.#outbox
      .consumer('mailer', { attempts: MAILER_ATTEMPTS })
      .on(placed, async ({ id, email }, { tx }) => {
        if (email === ShopServices.FULL_MAILBOX && this.#bounces++ < MAILER_ATTEMPTS)
          throw new Error(`552 The mailbox of ${email} is full.`);
        await tx.query('insert into receipts values ($1, $2)', [id, email]);
      });
    const mark =
      (status: string) =>
      async ({ id }: { id: string }, { tx }: { tx: pg.ClientBase }): Promise<void> =>
        void (await tx.query('update orders set status = $2 where id = $1', [id, status]));
    const backOffice = this.#outbox
      .consumer('back-office')
      .orchestrate(checkout)
      .answer(charge, mark('paid'))
      .answer(refund, mark('refunded'))
      .answer(dispatch, (data, context) => {
        if (Number(data.id) % 23 === 0) throw new Refusal('No courier is free.', { retry: true });
        return mark('shipped')(data, context);
      });
    if (!brokers) this.#running.push(await this.#outbox.relay({ to: [mailer, backOffice] }));
    else for (const consumer of [mailer, backOffice]) this.#running.push(await consumer.start({ brokers }));
  }

  /** The order, its event and its saga commit together. Returns the order's id. */
  placeOrder(product: number, quantity: number, email: string): Promise<string> {
    return this.#outbox.transaction(async (tx) => {
      const results = (await tx.query(`${sale(product, quantity)} returning id, total`)) as unknown as pg.QueryResult<
        z.infer<typeof order>
      >[];
      const sold = results.at(-1)!.rows[0]!;
      await this.#outbox.emit(tx, placed({ ...sold, email }));
      await this.#outbox.start(tx, checkout, sold);
      return sold.id;
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.allSettled(this.#running.map((running) => running.stop()));
    await this.#pool.end();
  }
}
