// The whole shop in one process, with no broker: demo.ts STYLE POSTGRES_URL
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { open, styles, type Service } from './shop.ts';

const [style, url] = process.argv.slice(2) as [string, string];
const shop = styles[style]!;
const admin = new pg.Pool({ connectionString: url });
const databaseOf = (service: Service): string => `shop_${process.pid}_${service}`;

async function openNew(service: Service): ReturnType<typeof open> {
  await admin.query(`CREATE DATABASE ${databaseOf(service)}`);
  return open(service, Object.assign(new URL(url), { pathname: databaseOf(service) }).href);
}
const services = { order: await openNew('order'), payment: await openNew('payment'), stock: await openNew('stock') };
const names = Object.keys(services) as Service[];
const { order, payment, stock } = services;
await payment.pool.query(`INSERT INTO cards VALUES ('rich', 10000), ('poor', 5)`);
await stock.pool.query(`INSERT INTO stock VALUES ('lamp', 3), ('sofa', 0)`);

const consumers = names.map((name) => shop[name](services[name].box.consumer(name)));
const relays = await Promise.all(names.map((name) => services[name].box.relay({ to: consumers })));

await shop.placeOrder(order.box, { orderId: '1', customer: 'rich', sku: 'lamp', quantity: 1, cents: 2500 });
await shop.placeOrder(order.box, { orderId: '2', customer: 'poor', sku: 'lamp', quantity: 2, cents: 5000 });
await shop.placeOrder(order.box, { orderId: '3', customer: 'rich', sku: 'sofa', quantity: 1, cents: 7000 });

const any = async (pool: pg.Pool, rows: string): Promise<boolean> =>
  (await pool.query(`SELECT FROM ${rows}`)).rowCount !== 0;
while (
  (await any(order.pool, `orders WHERE status = 'placed'`)) ||
  (await any(stock.pool, 'stock WHERE reserved > 0'))
) {
  await sleep(20);
}
console.table((await order.pool.query('SELECT * FROM orders ORDER BY id')).rows);
console.table((await payment.pool.query('SELECT * FROM cards ORDER BY customer')).rows);
console.table((await stock.pool.query('SELECT * FROM stock ORDER BY sku')).rows);

for (const relay of relays) await relay.stop();
for (const name of names) {
  await services[name].pool.end();
  await admin.query(`DROP DATABASE ${databaseOf(name)}`);
}
await admin.end();
