import pg from 'pg';
import { z } from 'zod';
import { event, fromPg, outbox } from '../../dist/outbox/index.js';
import { connectorConfig } from '../../test/servers/debezium.ts';
import { uniqueName } from '../../test/support/unique-name.ts';
import type { Bench } from '../shared/bench.ts';
import type { debeziumPeer, Goal } from '../shared/debezium.ts';
import type { BenchKafka } from '../shared/kafka.ts';
import type { BenchPostgres } from '../shared/postgres.ts';

export interface Rig {
  bench: Bench;
  postgres: BenchPostgres;
  kafka: BenchKafka;
  debezium: Awaited<ReturnType<typeof debeziumPeer>> | undefined;
  /** Whether Debezium has had its warm-up. */
  warm: boolean;
}

export const CONNECTIONS = 8;
export const NOTE = 'Leave it with the neighbour if nobody is home, and ring twice. The gate sticks in wet weather.';

/** `n` counts each key's events from 1. */
export const Order = z.object({ key: z.int(), n: z.int(), amount: z.string(), status: z.string(), note: z.string() });
export const OrderPlaced = event('order.placed', { schema: Order, key: ({ key }) => key });

export const orderOf = (index: number, keys: number) => ({
  key: index % keys,
  n: 1 + Math.floor(index / keys),
  amount: '129.90',
  status: 'placed',
  note: NOTE,
});
export const keysLabel = (keys: number) => (keys === 1 ? 'one key' : 'many keys');

/** Debezium's own layout, which has less in it than ours. */
export const PEER_TABLE = `create table outboxevent (id uuid primary key default gen_random_uuid(),
  aggregatetype text not null, aggregateid text not null, type text not null, payload text)`;

/** A database with our tables, an application's pool on it, and topics of its own. */
export async function application({ postgres, kafka }: Rig, schema = '') {
  const db = await postgres.database(schema);
  const pool = new pg.Pool({ connectionString: db.url }).on('error', () => {});
  const box = outbox(fromPg(pool));
  await box.migrate();
  const name = uniqueName('outbox');
  const to = { brokers: kafka.brokers, topic: `${name}.{aggregate_type}` };
  return {
    db,
    pool,
    box,
    name,
    to,
    topic: `${name}.order`,
    config: (relay: string) => ({ name, outbox: { url: db.url, relay, ...to } }),
    drop: async () => {
      await pool.end();
      await db.drop();
    },
  };
}

/** Marks the start of what an EventRouter will read, and returns the means to start it. */
export async function eventRouter({ debezium, kafka }: Rig, db: Awaited<ReturnType<BenchPostgres['database']>>) {
  const name = uniqueName('router');
  await db.sql(`create publication ${name} for table outboxevent with (publish = 'insert')`);
  await db.sql(`select pg_create_logical_replication_slot($1, 'pgoutput')`, [name]);
  const config = {
    ...connectorConfig('postgres', db.url, name, kafka.brokers),
    'table.include.list': 'public.outboxevent',
    'snapshot.mode': 'no_data',
    'key.converter': 'org.apache.kafka.connect.storage.StringConverter',
    'value.converter': 'org.apache.kafka.connect.storage.StringConverter',
    transforms: 'outbox',
    'transforms.outbox.type': 'io.debezium.transforms.outbox.EventRouter',
    'transforms.outbox.route.topic.replacement': `${name}.\${routedByValue}`,
    'transforms.outbox.table.fields.additional.placement': 'type:header',
  };
  return { topic: `${name}.order`, start: (goal?: Goal) => debezium!.start(name, config, goal) };
}

/** Throws unless the topic holds `total` events, each key's once and in order. */
export async function checkOrder({ kafka }: Rig, topic: string, total: number) {
  const last = new Map<string, number>();
  let [count, faults] = [0, 0];
  await kafka.scan(topic, (key, value) => {
    const { n } = JSON.parse(value);
    if (n !== (last.get(key) ?? 0) + 1) faults++;
    last.set(key, n);
    count++;
  });
  if (count !== total || faults > 0)
    throw new Error(`${topic} has ${count} of ${total} events, ${faults} out of order.`);
}

/** Runs `work` for each index, `CONNECTIONS` at a time, and returns how many a second that was. */
export async function rateOf(total: number, work: (index: number) => Promise<unknown>) {
  const began = performance.now();
  let next = 0;
  const worker = async () => {
    while (next < total) await work(next++);
  };
  await Promise.all(Array.from({ length: CONNECTIONS }, worker));
  return total / ((performance.now() - began) / 1000);
}
