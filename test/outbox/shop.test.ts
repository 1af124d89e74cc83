import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { open, styles, type Service } from '../../examples/shop/shop.ts';
import { sharedPostgres } from '../servers/postgres.ts';
import { cleanUp, eventually, postgresDatabase, startNode } from '../support/index.ts';
import { topics, upTo } from './fixture.ts';

const SERVICES: Service[] = ['order', 'payment', 'stock'];
const cwd = fileURLToPath(new URL('../..', import.meta.url));
const example = (file: string, args: string[], env = {}) =>
  startNode(['--import', 'tsx', `examples/shop/${file}`, ...args], { cwd, env });

test.each(Object.keys(styles))('the %s demo confirms one order and cancels two', async (style) => {
  const { code, stdout, stderr } = await example('demo.ts', [style, (await sharedPostgres()).url]).exited;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  for (const row of [
    /'1'.*'confirmed'/,
    /'2'.*'card declined'/,
    /'3'.*'out of stock'/,
    /'rich'.*'7500'/,
    /'lamp'.* 2 .* 0 /,
  ]) {
    expect(stdout).toMatch(row);
  }
});

test.each([
  { style: 'orchestrated', orders: 5000, kills: true },
  { style: 'choreographed', orders: 200, kills: false },
])(
  '$style, $orders orders (kills: $kills): money and stock are conserved, and every order ends',
  { timeout: 400_000 },
  async ({ style, orders, kills }) => {
    const { kafka, prefix } = await topics();
    const setUp = async (service: Service) => {
      const db = await postgresDatabase();
      const { pool, box } = await open(service, db.url);
      cleanUp(() => pool.end());
      const start = () =>
        example('serve.ts', [style, service, db.url, kafka.brokers[0]!, prefix], { STEP_TIMEOUT_MS: '4000' });
      return { ...db, box, start, process: start() };
    };
    const services = await Promise.all(SERVICES.map(setUp));
    const [order, payment, stock] = services as [(typeof services)[0], (typeof services)[0], (typeof services)[0]];
    // Every tenth card is empty, and every tenth article runs out.
    await payment.sql(
      `insert into cards select n, case when n % 10 = 0 then 0 else 10000000 end from generate_series(0, 99) n`,
    );
    await stock.sql(
      `insert into stock select n, case when n % 10 = 1 then 1 else 10000 end from generate_series(0, 36) n`,
    );
    const number = async (db: typeof order, query: string) => Number(await db.value(query));
    const [money, goods] = [
      await number(payment, 'select sum(cents) from cards'),
      await number(stock, 'select sum(available) from stock'),
    ];
    const unfinished = () => number(order, `select count(*) from orders where status = 'placed'`);
    const orderOf = (n: number) => ({
      orderId: String(n),
      customer: String(n % 100),
      sku: String(n % 37),
      quantity: 1 + (n % 3),
      cents: 100 + n,
    });

    for (let placed = 0; placed < orders; placed += 100) {
      await eventually(async () => (await unfinished()) <= 200, { timeout: 200_000 });
      await Promise.all(upTo(100).map((n) => styles[style]!.placeOrder(order.box, orderOf(placed + n))));
      if (!kills) continue;
      // The group waits six seconds for a dead member, so the steps in flight time out, and their replies come late.
      for (const service of placed === 1500 ? [payment] : placed === 3000 ? [stock, order] : []) {
        await service.process.kill();
        service.process = service.start();
      }
      if (placed === 1000) for (const { box } of services) expect(await box.replay({ to: kafka })).toBeGreaterThan(0);
    }
    await eventually(
      async () => (await unfinished()) === 0 && (await number(stock, 'select sum(abs(reserved)) from stock')) === 0,
      { timeout: 200_000 },
    );

    const confirmed = (await order.sql(`select id from orders where status = 'confirmed' order by id::int`)).map(
      ({ id }) => orderOf(Number(id)),
    );
    const paid = await payment.sql(
      'select order_id, sum(cents) from payments group by 1 having sum(cents) <> 0 order by order_id::int',
    );
    expect(paid).toEqual(confirmed.map(({ orderId, cents }) => ({ order_id: orderId, sum: String(cents) })));
    expect(await stock.sql('select order_id from parcels order by order_id::int')).toEqual(
      confirmed.map(({ orderId }) => ({ order_id: orderId })),
    );
    expect(await number(payment, 'select (select sum(cents) from cards) + (select sum(cents) from payments)')).toBe(
      money,
    );
    expect(await number(stock, 'select (select sum(available) from stock) + (select sum(quantity) from parcels)')).toBe(
      goods,
    );
    expect(await order.box.sagas.list()).toEqual([]);
    expect(await number(order, 'select count(*) from orders')).toBe(orders);

    const endings = await order.sql('select distinct coalesce(reason, status) as ending from orders order by 1');
    expect(endings.map(({ ending }) => ending)).toEqual([
      'card declined',
      'confirmed',
      'out of stock',
      ...(kills ? ['timed out'] : []),
    ]);
    if (kills) expect(await number(payment, 'select count(*) from payments where cents < 0')).toBeGreaterThan(0);
  },
);
