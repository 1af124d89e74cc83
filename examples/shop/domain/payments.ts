import type { PoolClient } from 'pg';
import type { Order } from './orders.ts';

export const tables = `
  CREATE TABLE IF NOT EXISTS cards (customer text PRIMARY KEY, cents bigint NOT NULL);
  CREATE TABLE IF NOT EXISTS payments (receipt serial PRIMARY KEY, order_id text NOT NULL, cents bigint NOT NULL)`;

/** Resolves to the receipt's number, or to nothing if the card is declined. */
export async function charge(tx: PoolClient, order: Order): Promise<number | undefined> {
  const take = 'UPDATE cards SET cents = cents - $2 WHERE customer = $1 AND cents >= $2';
  const { rowCount } = await tx.query(take, [order.customer, order.cents]);
  return rowCount ? book(tx, order.orderId, order.cents) : undefined;
}

export async function refund(tx: PoolClient, order: Order): Promise<void> {
  await tx.query('UPDATE cards SET cents = cents + $2 WHERE customer = $1', [order.customer, order.cents]);
  await book(tx, order.orderId, -order.cents);
}

async function book(tx: PoolClient, orderId: string, cents: number): Promise<number> {
  const insert = 'INSERT INTO payments (order_id, cents) VALUES ($1, $2) RETURNING receipt';
  return (await tx.query<{ receipt: number }>(insert, [orderId, cents])).rows[0]!.receipt;
}
