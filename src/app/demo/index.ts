import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { TailraceError } from '../../change/error.ts';
import { ChildCommand } from './child-command.ts';
import { bulkOrders, SHOP_SCHEMA, trade } from './shop.ts';
import { startPostgres, type ThrowawayPostgres } from './throwaway-postgres.ts';

const EARLIER_ORDERS = 10_000;
const RUSH = { commits: 100, ordersEach: 200 };
const ARRIVAL_TIMEOUT_MS = 60_000;
const UNDEFINED_TABLE = '42P01';

export interface DemoOptions {
  /** The script of the `tailrace` command, which the demo runs as a user would. */
  main: string;
  print(line: string): void;
  /** The pause between the shop's events, so that a person can follow them. */
  pauseMs: number;
  signal?: AbortSignal;
}

/** A throwaway shop, end to end: first copy, live changes, a crash, and `verify`. Returns the exit code of `verify`. */
export async function runDemo(options: DemoOptions): Promise<number> {
  options.print('Starting a throwaway PostgreSQL with two databases: shop, and an empty one for its replica.');
  await using postgres = await startPostgres();
  await using demo = new Demo(postgres, options);
  await demo.openShop();
  await demo.copy();
  await demo.stream();
  await demo.crash();
  return await demo.verify();
}

class Demo implements AsyncDisposable {
  readonly #postgres: ThrowawayPostgres;
  readonly #options: DemoOptions;
  readonly #shop: pg.Client;
  readonly #replica: pg.Client;
  #run: ChildCommand | undefined;

  constructor(postgres: ThrowawayPostgres, options: DemoOptions) {
    this.#postgres = postgres;
    this.#options = options;
    this.#shop = new pg.Client(this.#urlOf('shop'));
    this.#replica = new pg.Client(this.#urlOf('replica'));
  }

  async openShop(): Promise<void> {
    const admin = new pg.Client(this.#postgres.url);
    await admin.connect();
    for (const name of ['shop', 'replica']) await admin.query(`create database ${name}`);
    await Promise.all([admin.end(), this.#shop.connect(), this.#replica.connect()]);
    await this.#shop.query(`${SHOP_SCHEMA}; ${bulkOrders(EARLIER_ORDERS)}`);

    const config = [
      'name: shop',
      'source:',
      `  url: ${this.#urlOf('shop')}`,
      '  tables: [products, orders]',
      'sinks:',
      '  replica:',
      '    type: postgres',
      `    url: ${this.#urlOf('replica')}`,
    ].join('\n');
    this.#postgres.write('tailrace.yaml', config);
    this.#command('cat tailrace.yaml');
    this.#options.print(config.replaceAll(new URL(this.#postgres.url).password, '***'));
  }

  async copy(): Promise<void> {
    this.#run = this.#tailrace('run');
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
    this.#run = this.#tailrace('run');
    this.#options.print(`It goes on from its checkpoint: the replica has ${await this.#arrived(count)} orders.`);
  }

  async verify(): Promise<number> {
    const verify = this.#tailrace('verify');
    const code = await verify.exited;
    this.#options.print(verify.output.trimEnd());
    return code ?? 1;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all([this.#run?.kill(), this.#shop.end(), this.#replica.end()]);
  }

  /** Waits until the replica answers a query as the shop does, and returns the answer. */
  async #arrived(query: string): Promise<string | undefined> {
    const expected = await firstValue(this.#shop, query);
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
    return new ChildCommand(this.#options.main, [command], this.#postgres.folder);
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
