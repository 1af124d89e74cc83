import type { PoolClient } from 'pg';
import type { Order } from './orders.ts';

export const tables = `
  CREATE TABLE IF NOT EXISTS stock (sku text PRIMARY KEY, available int NOT NULL, reserved int NOT NULL DEFAULT 0);
  CREATE TABLE IF NOT EXISTS parcels (order_id text NOT NULL, sku text NOT NULL, quantity int NOT NULL, receipt int NOT NULL)`;

/** Resolves to false if there is not enough. */
export async function reserve(tx: PoolClient, { sku, quantity }: Order): Promise<boolean> {
  const take =
    'UPDATE stock SET available = available - $2, reserved = reserved + $2 WHERE sku = $1 AND available >= $2';
  return (await tx.query(take, [sku, quantity])).rowCount === 1;
}

export async function release(tx: PoolClient, { sku, quantity }: Order): Promise<void> {
  await tx.query('UPDATE stock SET available = available + $2, reserved = reserved - $2 WHERE sku = $1', [
    sku,
    quantity,
  ]);
}

export async function ship(
  tx: PoolClient,
  { orderId, sku, quantity, receipt }: Order & { receipt: number },
): Promise<void> {
  await tx.query('UPDATE stock SET reserved = reserved - $2 WHERE sku = $1', [sku, quantity]);
  await tx.query('INSERT INTO parcels VALUES ($1, $2, $3, $4)', [orderId, sku, quantity, receipt]);
}
