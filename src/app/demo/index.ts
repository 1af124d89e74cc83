import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { TailraceError } from '../../change/error.ts';
import { ChildCommand } from './child-command.ts';
import { ExtraSinks, type Extras } from './extra-sinks.ts';
import { freePort } from './free-port.ts';
import { ShopServices } from './shop-services.ts';
import { bulkOrders, SHOP_SCHEMA, trade } from './shop.ts';
import { startPostgres, type ThrowawayPostgres } from './throwaway-postgres.ts';

const EARLIER_ORDERS = 10_000;
const RUSH = { commits: 100, ordersEach: 200 };
const WAVE = { meanPauseMs: 200, periodMs: 20_000 };
const ARRIVAL_TIMEOUT_MS = 60_000;
const UNDEFINED_TABLE = '42P01';

export interface DemoOptions extends Extras {
  /** The script of the `tailrace` command, which the demo runs as a user would. */
  main: string;
  print: (line: string) => void;
  /** The pause between the shop's events, so that a person can follow them. */
  pauseMs: number;
  /** The shop goes on trading until `signal` aborts, for a person to watch in the console. */
  stays?: boolean;
  signal: AbortSignal;
}

/** A throwaway shop, end to end: first copy, live changes, a crash, the outbox, and `verify`. Returns the exit code of `verify`. */
export async function runDemo(options: DemoOptions): Promise<number> {
  options.print('Starting a throwaway PostgreSQL with two databases: shop, and an empty one for its replica.');
  await using postgres = await startPostgres({ settings: { max_slot_wal_keep_size: '1GB' } });
  await using extras = new ExtraSinks();
  await extras.start(options, options.print);
  await using demo = new Demo(postgres, await freePort(), options);
  await demo.openShop(extras);
  await demo.copy();
  await demo.stream();
  await demo.crash();
  await demo.checkOut();
  const code = await demo.verify();
  if (options.stays && code === 0) await demo.keepTrading();
  return code;
}

class Demo implements AsyncDisposable {
  readonly #postgres: ThrowawayPostgres;
  readonly #options: DemoOptions;
  readonly #shop: pg.Client;
  readonly #replica: pg.Client;
  readonly #services: ShopServices;
  readonly #address: string;
  #run: ChildCommand | undefined;

  constructor(postgres: ThrowawayPostgres, consolePort: number, options: DemoOptions) {
    this.#postgres = postgres;
    this.#options = options;
    this.#shop = new pg.Client(this.#urlOf('shop'));
    this.#replica = new pg.Client(this.#urlOf('replica'));
    this.#services = new ShopServices(this.#urlOf('shop'));
    this.#address = `127.0.0.1:${consolePort}`;
  }

  async openShop({ lines, brokers }: ExtraSinks): Promise<void> {
    const admin = new pg.Client(this.#postgres.url);
    await admin.connect();
    for (const name of ['shop', 'replica']) await admin.query(`create database ${name}`);
    await Promise.all([admin.end(), this.#shop.connect(), this.#replica.connect()]);
    await this.#shop.query(`${SHOP_SCHEMA}; ${bulkOrders(EARLIER_ORDERS)}`);
    await this.#services.start(brokers);

    const config = [
      'name: shop',
      'source:',
      `  url: ${this.#urlOf('shop')}`,
      '  tables: [products, orders, receipts]',
      'sinks:',
      '  replica:',
      '    type: postgres',
      `    url: ${this.#urlOf('replica')}`,
      ...lines,
    ].join('\n');
    this.#postgres.write('tailrace.yaml', config);
    this.#command('cat tailrace.yaml');
    this.#options.print(config.replaceAll(new URL(this.#postgres.url).password, '***'));
  }

  async copy(): Promise<void> {
    this.#run = this.#tailrace(`run --listen ${this.#address}`);
    await this.#arrived('select count(*) from products');
    const orders = await this.#arrived('select count(*) from orders');
    this.#options.print(`The first copy is done: the replica has the shop's ${orders} orders. Now the shop opens.\n`);
  }

  async stream(): Promise<void> {
    for (const { story, statements, table, id } of trade(EARLIER_ORDERS + 1)) {
      await sleep(this.#options.pauseMs, undefined, { signal: this.#options.signal });
      await this.#shop.query(statements);
      const committed = performance.now();
      const row = await this.#arrived(`select to_jsonb(t) - 'placed_at' from ${table} t where id = ${id}`);
      const delay = `${(performance.now() - committed).toFixed(0).padStart(4)} ms`;
      this.#options.print(`${story.padEnd(30)} ${delay} later in replica.${table}: ${row ?? `no row ${id}`}`);
    }
  }

  async crash(): Promise<void> {
    this.#options.print(
      `\nA rush of ${RUSH.commits * RUSH.ordersEach} orders begins, and halfway through Tailrace gets kill -9.`,
    );
    for (let commit = 0; commit < RUSH.commits; commit++) {
      await this.#shop.query(bulkOrders(RUSH.ordersEach));
      if (commit === RUSH.commits / 2) await this.#run?.kill();
    }
    const count = 'select count(*) from orders';
    const [inShop, inReplica] = [await firstValue(this.#shop, count), await firstValue(this.#replica, count)];
    this.#options.print(`The shop has ${inShop} orders, and the replica only ${inReplica}.`);
    this.#run = this.#tailrace(`run --listen ${this.#address}`);
    this.#options.print(`It goes on from its checkpoint: the replica has ${await this.#arrived(count)} orders.`);
  }

  async checkOut(): Promise<void> {
    this.#options.print('\nAn order, its event in the outbox and its checkout saga now commit in one transaction.');
    const id = await this.#services.placeOrder(1, 1, 'ada@example.com');
    const email = await this.#arrived(`select sent_to from receipts where order_id = ${id}`, 'ada@example.com');
    const status = await this.#arrived(`select status from orders where id = ${id}`, 'shipped');
    this.#options.print(
      `A consumer has sent the receipt to ${email}, and the saga has charged order ${id} and ${status} it.`,
    );
  }

  /** Trade comes in waves, so that the plots have something to show. */
  async keepTrading(): Promise<void> {
    const { print, signal } = this.#options;
    await this.#services.placeOrder(2, 1, ShopServices.FULL_MAILBOX);
    print(`\nThe shop stays open. Watch it at http://${this.#address}/ and retry the receipt that bounced.`);
    print('Ctrl-C ends the demo, and removes all that it made.');
    for (let customer = 1; !signal.aborted; customer++) {
      await this.#services.placeOrder((customer % 3) + 1, (customer % 4) + 1, `customer${customer}@example.com`);
      await sleep(WAVE.meanPauseMs * (1 + 0.7 * Math.sin((2 * Math.PI * Date.now()) / WAVE.periodMs)));
    }
  }

  async verify(): Promise<number> {
    const verify = this.#tailrace('verify');
    const code = await verify.exited;
    this.#options.print(verify.output.trimEnd());
    return code ?? 1;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all([
      this.#run?.kill(),
      this.#shop.end(),
      this.#replica.end(),
      this.#services[Symbol.asyncDispose](),
    ]);
  }

  /** Waits until the replica gives this answer to a query, by default the shop's, and returns the answer. */
  async #arrived(query: string, answer?: string): Promise<string | undefined> {
    const expected = answer ?? (await firstValue(this.#shop, query));
    const deadline = Date.now() + ARRIVAL_TIMEOUT_MS;
    for (let pause = 1; (await firstValue(this.#replica, query)) !== expected; pause = Math.min(pause * 1.3, 100)) {
      await sleep(pause, undefined, { signal: this.#options.signal });
      if (!this.#run?.running || Date.now() > deadline) {
        throw new TailraceError('setup', `The replica did not catch up. tailrace run printed:\n${this.#run?.output}`);
      }
    }
    return expected;
  }

  #tailrace(command: string): ChildCommand {
    this.#command(`tailrace ${command}`);
    return new ChildCommand(this.#options.main, command.split(' '), this.#postgres.folder);
  }

  #command(line: string): void {
    this.#options.print(`\n$ ${line}`);
  }

  #urlOf(database: string): string {
    return new URL(database, this.#postgres.url).href;
  }
}

/** The one value that a query selects, as text. Nothing, if there is no such row or table yet. */
async function firstValue(client: pg.Client, query: string): Promise<string | undefined> {
  try {
    return (
      (await client.query<{ value: string | null }>(`select (${query})::text as value`)).rows[0]?.value ?? undefined
    );
  } catch (error) {
    if (error instanceof pg.DatabaseError && error.code === UNDEFINED_TABLE) return undefined;
    throw error;
  }
}
