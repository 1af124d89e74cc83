// The four sinks, each with the means to count and check the orders that reach it.
import { createClient } from '@redis/client';
import { clickHouseQuery, startClickHouse } from '../../test/servers/clickhouse.ts';
import { startRedis } from '../../test/servers/redis.ts';
import { benchSearch } from '../search/server.ts';
import type { Bench } from '../shared/bench.ts';
import { OrdersChecksum } from '../shared/orders.ts';
import { benchPostgres } from '../shared/postgres.ts';

/** One turn's empty target. */
export interface Target {
  sink: object;
  /** Its server's. */
  pid: number;
  /** Called just before the turn. */
  prime?(rows: number): Promise<void>;
  count(rows: number): Promise<number>;
  /** Throws unless it holds just these orders, and removes it. */
  finish(expected: OrdersChecksum): Promise<unknown>;
}

/** Takes the name of the config that will fill it. */
export type Destination = (name: string) => Promise<Target>;

export async function replica(bench: Bench): Promise<Destination> {
  const server = await benchPostgres(bench);
  return async () => {
    const db = await server.database();
    const ask = async (what: string, where = 'true') =>
      Number((await db.sql(`select ${what} as n from orders where ${where}`).catch(() => []))[0]?.n ?? 0);
    return {
      pid: server.pid,
      sink: { type: 'postgres', url: db.url },
      // Counting would take the server's time, so it waits until every partition's last orders are there.
      count: async (rows) => {
        const highest = await ask('max(id)');
        if (highest < rows) return highest;
        return (await ask('count(*)', `id > ${rows - 100}`)) < 100 ? rows - 1 : ask('count(*)');
      },
      async finish(expected) {
        (await OrdersChecksum.of(db)).assertEqual(expected);
        await db.drop();
      },
    };
  };
}

export async function search(bench: Bench): Promise<Destination> {
  const server = await benchSearch(bench);
  return async (name) => {
    const index = `${name}.public.orders`;
    return {
      pid: server.pid,
      sink: { type: 'elasticsearch', url: server.url },
      count: () => server.operations(index).catch(() => 0),
      async finish(expected) {
        (await server.checksum(index)).assertEqual(expected);
        await server.drop(index);
      },
    };
  };
}

export async function cache(bench: Bench): Promise<Destination> {
  const { url, pid } = await bench.own(startRedis());
  const client = await createClient({ url }).connect();
  bench.defer(() => client.destroy());
  let full = 0;
  return async () => ({
    pid,
    sink: { type: 'redis', url, keys: { orders: ['order:{id}'] } },
    async prime(rows) {
      await client.eval(`for id = 1, ${rows} do redis.call('SET', 'order:' .. id, 'cached') end`);
      full = await client.dbSize();
    },
    count: async () => full - (await client.dbSize()),
    async finish() {
      if ((await client.keys('order:*')).length > 0) throw new Error('Some keys were not deleted.');
    },
  });
}

export async function warehouse(bench: Bench): Promise<Destination> {
  const { url, pid } = await bench.own(startClickHouse());
  const query = (sql: string) => clickHouseQuery(url, sql);
  return async (name) => ({
    pid,
    sink: { type: 'clickhouse', url: `${url}/${name}` },
    count: () => query(`select count() from ${name}.orders__rows`).then(Number, () => 0),
    async finish(expected) {
      const columns = `id, user_id, toDecimalString(amount, 2) as amount, status, note, meta, paid,
        formatDateTime(created_at, '%Y-%m-%dT%H:%i:%S.%fZ') as created_at`;
      const checksum = new OrdersChecksum();
      for (const line of (await query(`select ${columns} from ${name}.orders format JSONEachRow`)).split('\n')) {
        if (line) checksum.add(JSON.parse(line));
      }
      checksum.assertEqual(expected);
      await query(`drop database ${name} sync`);
    },
  });
}
