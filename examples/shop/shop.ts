import pg, { type PoolClient } from 'pg';
import { fromPg, outbox, type Consumer, type Outbox } from 'tailrace/outbox';
import { choreographed } from './choreographed/services.ts';
import * as orders from './domain/orders.ts';
import * as payments from './domain/payments.ts';
import * as stock from './domain/stock.ts';
import { orchestrated } from './orchestrated/services.ts';

export type Service = 'order' | 'payment' | 'stock';

/** The same shop in either style: how an order begins, and each service's handlers. */
export interface Shop extends Record<Service, (consumer: Consumer<PoolClient>) => Consumer<PoolClient>> {
  placeOrder(box: Outbox<PoolClient>, order: orders.Order): Promise<void>;
}

export const styles: Record<string, Shop> = { orchestrated, choreographed };

const tables = { order: orders.tables, payment: payments.tables, stock: stock.tables };

/** Each service has a database of its own, and reaches no other. */
export async function open(service: Service, url: string): Promise<{ pool: pg.Pool; box: Outbox<PoolClient> }> {
  const pool = new pg.Pool({ connectionString: url });
  pool.on('error', (error) => console.warn(`An idle connection was lost: ${error.message}`));
  await pool.query(tables[service]);
  const box = outbox(fromPg(pool));
  await box.migrate();
  return { pool, box };
}
