// The benchmarks' table on PostgreSQL.
import { eventually } from '../../test/support/eventually.ts';
import type { Bench } from '../shared/bench.ts';
import { copyRate, markCeiling, walsenderRate } from '../shared/ceiling.ts';
import { insertOrders, loadOrders, OrdersChecksum, ordersSchema } from '../shared/orders.ts';
import { benchPostgres } from '../shared/postgres.ts';
import type { Source } from './rig.ts';

export async function postgresSource(bench: Bench): Promise<Source> {
  const server = await benchPostgres(bench);
  return {
    pid: server.pid,
    async orders(shape) {
      const db = await server.database(ordersSchema(shape));
      return {
        connector: 'postgres',
        url: db.url,
        schema: 'public',
        tuning: { 'snapshot.fetch.size': 20_000 },
        load: (rows, perTransaction) => loadOrders(db, rows, perTransaction, shape),
        writeAtRate: (perSecond, seconds) => db.writeAtRate(insertOrders(1, shape), perSecond, seconds),
        checksum: () => OrdersChecksum.of(db, shape),
        async takeSlot(name) {
          await db.sql(`create publication ${name} for table orders`);
          await db.sql(`select pg_create_logical_replication_slot($1, 'pgoutput')`, [name]);
        },
        ceiling: { mark: () => markCeiling(db), rate: (rows, copy) => (copy ? copyRate : walsenderRate)(db, rows) },
        // A slot is released a moment after its reader leaves.
        drop: () => eventually(() => db.drop()),
      };
    },
  };
}
