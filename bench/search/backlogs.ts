// Backlogs that change each of orders 1 to `rows` once, in order, 100 to a transaction.
import { loadOrders } from '../shared/orders.ts';
import type { BenchDatabase } from '../shared/postgres.ts';

export interface Backlog {
  title: string;
  /** The share of its changes that are deletes. */
  deleted: number;
  /** Writes what the sink must hold before the backlog. */
  before(db: BenchDatabase, rows: number): Promise<unknown>;
  write(db: BenchDatabase, rows: number): Promise<unknown>;
}

export const INSERTS: Backlog = {
  title: 'Backlog of inserts',
  deleted: 0,
  before: async () => {},
  write: (db, rows) => loadOrders(db, rows, 100),
};

export const MIXED: Backlog = {
  title: 'Backlog of updates and deletes',
  deleted: 0.25,
  before: (db, rows) => loadOrders(db, rows, 100),
  write: (db, rows) =>
    db.sql(`do $$ begin for low in 1..${rows} by 100 loop
      update orders set status = 'changed', amount = amount + 1 where id between low and low + 74;
      delete from orders where id between low + 75 and low + 99;
      commit;
    end loop; end $$`),
};
