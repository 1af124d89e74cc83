import type { PoolClient } from 'pg';
import { z } from 'zod';

export const Order = z.object({
  orderId: z.string(),
  customer: z.string(),
  sku: z.string(),
  quantity: z.int().positive(),
  cents: z.int().positive(),
});
export type Order = z.infer<typeof Order>;

export const tables = `
  CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, status text NOT NULL, reason text)`;

export async function insert(tx: PoolClient, { orderId }: Order): Promise<void> {
  await tx.query(`INSERT INTO orders VALUES ($1, 'placed')`, [orderId]);
}

export async function confirm(tx: PoolClient, orderId: string): Promise<void> {
  await tx.query(`UPDATE orders SET status = 'confirmed' WHERE id = $1`, [orderId]);
}

export async function cancel(tx: PoolClient, orderId: string, reason: string): Promise<void> {
  await tx.query(`UPDATE orders SET status = 'cancelled', reason = $2 WHERE id = $1`, [orderId, reason]);
}
