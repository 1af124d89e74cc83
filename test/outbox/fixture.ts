import { createPool } from 'mysql2/promise';
import pg from 'pg';
import { z } from 'zod';
import { event, fromMysql2, fromPg, outbox } from '../../src/outbox/index.ts';
import type { Adapter, OutboxOptions, Running } from '../../src/outbox/index.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { sharedMariadb } from '../servers/mariadb.ts';
import { cleanUp, mysqlDatabase, postgresDatabase, readTopic, uniqueName } from '../support/index.ts';

export const ENGINES = ['postgres', 'mysql', 'mariadb'] as const;
export type Engine = (typeof ENGINES)[number];

/** What the clients of pg and mysql2 have in common. */
export interface Tx {
  query(text: string, values?: unknown[]): Promise<unknown>;
}

export const Counted = event('counter.counted', {
  schema: z.object({ key: z.string(), n: z.number(), note: z.string().optional() }),
  key: ({ key }) => key,
});

/** `n` events for each key, counting from `from`, interleaved. */
export const counted = (keys: readonly string[], n: number, from = 1) =>
  Array.from({ length: n }, (_, at) => keys.map((key) => Counted({ key, n: from + at }))).flat();

export const keysUpTo = (count: number) => Array.from({ length: count }, (_, at) => `k${at}`);
export const upTo = (count: number) => Array.from({ length: count }, (_, at) => at + 1);

export function byKey(events: readonly { key: string; n: number }[]) {
  const keys: Record<string, number[]> = {};
  for (const { key, n } of events) (keys[key] ??= []).push(n);
  return keys;
}

export function connect(url: string) {
  if (url.startsWith('postgres')) {
    const pool = new pg.Pool({ connectionString: url }).on('error', () => {});
    cleanUp(() => void pool.end());
    return { pool: pool as Tx, adapter: fromPg(pool) as Adapter<Tx> };
  }
  const pool = createPool(url);
  cleanUp(() => void pool.end().catch(() => {}));
  return { pool: pool as Tx, adapter: fromMysql2(pool) as Adapter<Tx> };
}

export async function database(engine: Engine, script = '', server?: { url: string }) {
  const serial = engine === 'postgres' ? 'serial' : 'bigint auto_increment';
  const tables = `create table effects (seq ${serial} primary key, k varchar(100), n int); ${script}`;
  if (engine === 'postgres') return { ...(await postgresDatabase(tables, server)), schema: 'tailrace' };
  const db = await mysqlDatabase(tables, server ?? (engine === 'mariadb' ? await sharedMariadb() : undefined));
  const schema = `${db.name}_tailrace`;
  if (!server) cleanUp(() => db.sql(`drop database if exists ${schema}`));
  return { ...db, schema };
}

/** A database with an `effects` table, and a migrated outbox on it. */
export async function setUp(engine: Engine, script = '', options: OutboxOptions & { server?: { url: string } } = {}) {
  const db = await database(engine, script, options.server);
  const logged: string[] = [];
  const note = (_: object, message: string) => void logged.push(message);
  const log = { info() {}, warn: note, error: note };
  const boxAt = (url: string) => outbox(connect(url).adapter, { schema: db.schema, log, ...options });
  const box = boxAt(db.url);
  await box.migrate();
  return {
    db,
    box,
    boxAt,
    logged,
    emit: (events: Parameters<typeof box.emit>[1]) => box.transaction((tx) => box.emit(tx, events)),
    count: async (table: string) => Number(await db.value(`select count(*) from ${db.schema}.${table}`)),
    effects: async () =>
      byKey((await db.sql('select k, n from effects order by seq')).map(({ k, n }) => ({ key: k!, n: Number(n) }))),
    /** A consumer that writes each event to `effects`, once `before` has let it. */
    recorder: (
      name = 'recorder',
      settings: Parameters<typeof box.consumer>[1] = {},
      before?: (data: { key: string; n: number }, tx: Tx) => unknown,
      on = box,
    ) =>
      on.consumer(name, settings).on(Counted, async (data, { tx }) => {
        await before?.(data, tx);
        await tx.query(`insert into effects (k, n) values ('${data.key}', ${data.n})`);
      }),
  };
}

/** Stops it when the test ends. */
export async function running(starting: Promise<Running>) {
  const started = await starting;
  cleanUp(() => started.stop());
  return started;
}

/** Topics of this test's own, and what is in them. */
export async function topics(brokers?: string[]) {
  const prefix = uniqueName('outbox');
  const kafka = {
    brokers: brokers ?? (await sharedKafka()).brokers,
    topic: `${prefix}.{aggregate_type}`,
    partitions: 3,
  };
  const records = (aggregate = 'counter') => readTopic(kafka.brokers, `${prefix}.${aggregate}`);
  return {
    kafka,
    prefix,
    records,
    published: async () => byKey((await records()).map(({ value }) => JSON.parse(value!))),
  };
}

/** A promise that the test settles. */
export function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  cleanUp(open);
  return { open, opened };
}

/** Opens a transaction, runs `work` in it, and leaves it open until the result is called. */
export async function leftOpen(
  box: { transaction(work: (tx: Tx) => Promise<void>): Promise<void> },
  work: (tx: Tx) => Promise<unknown>,
) {
  const [worked, ending] = [gate(), gate()];
  let last: ((tx: Tx) => Promise<unknown>) | undefined;
  const committed = box.transaction(async (tx) => {
    await work(tx);
    worked.open();
    await ending.opened;
    await last?.(tx);
  });
  await Promise.race([worked.opened, committed]);
  return (finally_?: typeof last) => ((last = finally_), ending.open(), committed);
}
