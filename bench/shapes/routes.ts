// The ways from a database to a sink. Each differs from PostgreSQL to Kafka in one thing, where that is possible.
import { createClient } from '@redis/client';
import { clickHouseQuery, startClickHouse } from '../../test/servers/clickhouse.ts';
import { startMariadb } from '../../test/servers/mariadb.ts';
import { startMysql } from '../../test/servers/mysql.ts';
import { startRedis } from '../../test/servers/redis.ts';
import { startRegistry } from '../../test/servers/registry.ts';
import { eventually } from '../../test/support/eventually.ts';
import { uniqueName } from '../../test/support/unique-name.ts';
import { payloadOf } from '../shared/orders-topic.ts';
import { benchSearch } from '../search/server.ts';
import type { Bench } from '../shared/bench.ts';
import { benchKafka, PARTITIONS } from '../shared/kafka.ts';
import { benchPostgres } from '../shared/postgres.ts';
import { runTailraceOnce, startTailrace } from '../shared/tailrace.ts';
import { type Database, mysqlDatabase, postgresDatabase } from './database.ts';
import { startPrinter } from './printer.ts';
import type { Shape } from './rows.ts';
import { type ArrivedRow, checkSample, SAMPLE } from './sample.ts';

/** One shape's backlog: `each` rows in each of its tables, which make `total` with all earlier backlogs. */
export interface Backlog {
  shape: Shape;
  each: number;
  total: number;
}

/** A process that is streaming from an empty database. */
export interface Route {
  db: Database;
  running: { pid: number; alive(): void; stop(): Promise<void> };
  /** Does what else must come between the load and the measured work. */
  prepare?(backlog: Backlog): Promise<unknown>;
  holds(backlog: Backlog): Promise<boolean>;
  /** Throws unless the right values arrived. */
  check(backlogs: Backlog[]): Promise<unknown>;
}

const MYSQL_SETTINGS = { innodb_buffer_pool_size: '1G', innodb_flush_log_at_trx_commit: 0, innodb_doublewrite: 'OFF' };

function lazy<T>(start: () => Promise<T>) {
  let started: Promise<T> | undefined;
  return () => (started ??= start());
}

async function streaming<Running extends { output(): string; alive(): void }>(running: Running) {
  await eventually(() => running.output().includes('Streaming')).finally(() => running.alive());
  return running;
}

export function routes(bench: Bench, shapes: Shape[]): Record<string, () => Promise<Route>> {
  const postgres = lazy(() => benchPostgres(bench));
  const replicas = lazy(() => benchPostgres(bench));
  const mysql = lazy(() => bench.own(startMysql({ settings: { ...MYSQL_SETTINGS, innodb_redo_log_capacity: '1G' } })));
  const mariadb = lazy(() => bench.own(startMariadb({ settings: { ...MYSQL_SETTINGS, innodb_log_file_size: '1G' } })));
  const broker = lazy(() => benchKafka(bench));
  const registry = lazy(() => bench.own(startRegistry()));
  const search = lazy(() => benchSearch(bench));
  const redis = lazy(() => bench.own(startRedis()));
  const warehouse = lazy(() => bench.own(startClickHouse()));

  const source = async () => postgresDatabase(await postgres(), shapes);
  const avro = async () => ({ format: 'avro', schema_registry: { url: (await registry()).url } });

  async function run(db: Database, sink: object, name = uniqueName('shapes'), url = db.url) {
    const config = { name, source: { url, tables: db.tables }, sinks: { out: sink } };
    await runTailraceOnce(bench, config);
    const running = await streaming(startTailrace(bench, config));
    return { db, name, running, check: () => startTailrace(bench, config, ['verify']).finished() };
  }

  async function toKafka(db: Database, options: object = {}) {
    const kafka = await broker();
    const route = await run(db, { type: 'kafka', brokers: kafka.brokers, partitions: PARTITIONS, ...options });
    const topicOf = (table: string) => `${route.name}.${db.schema}.${table}`;
    const isFull = async (table: string, rows: number) => (await kafka.count(topicOf(table))) >= rows;
    // Asking about every table would take the broker's time, so that waits until the last one is full.
    const holds = async ({ shape: { tables }, each }: Backlog) =>
      (await isFull(tables.at(-1)!, each)) &&
      (await Promise.all(tables.map((table) => isFull(table, each)))).every(Boolean);
    return { ...route, topicOf, holds };
  }

  async function asDebezium(converter: string): Promise<Route> {
    const route = await toKafka(await source(), { debezium: { key_converter: converter, value_converter: converter } });
    async function checkTopic({ shape, each }: Backlog, table: string) {
      const rows: ArrivedRow[] = [];
      await (
        await broker()
      ).scan(route.topicOf(table), (key, value) => {
        if (payloadOf(key).id % SAMPLE === 0) rows.push(payloadOf(value).after);
      });
      checkSample(shape, each, rows);
    }
    return {
      ...route,
      check: (all) => Promise.all(all.flatMap((one) => one.shape.tables.map((t) => checkTopic(one, t)))),
    };
  }

  async function toReplica(db: Database, name?: string, url?: string) {
    const target = await (await replicas()).database();
    const sum = async (what: string, tables: string[]) =>
      Number((await target.sql(`select ${tables.map((table) => `(select ${what} from ${table})`).join('+')} n`))[0].n);
    const holds = async ({ shape: { tables }, each }: Backlog) =>
      (await sum('max(id)', tables.slice(-1))) === each && (await sum('count(*)', tables)) === each * tables.length;
    return { ...(await run(db, { type: 'postgres', url: target.url }, name, url)), target, holds };
  }

  /** A Kafka sink cannot be fed from Kafka, so this is to be compared with the replica. */
  async function fromKafka(options?: object): Promise<Route> {
    const upstream = await toKafka(await source(), options);
    const { target, ...route } = await toReplica(upstream.db, upstream.name, `kafka://${(await broker()).brokers[0]}`);
    return {
      ...route,
      prepare: (backlog) => eventually(() => upstream.holds(backlog)),
      async check(backlogs) {
        await upstream.running.stop();
        await target.sql(`set timezone = 'UTC'`);
        const json = `select replace(to_json(t)::text, '+00:00"', 'Z"')::json as row`;
        for (const { shape, each } of backlogs) {
          const texts = shape.columns.filter(([, kind]) => kind === 'money' || kind === 'json').map(([name]) => name);
          const list = ['id', ...shape.columns.map(([name]) => (texts.includes(name) ? `${name}::text` : name))];
          for (const table of shape.tables) {
            const rows = await target.sql(
              `${json} from (select ${list.join()} from ${table} where id % ${SAMPLE} = 0) t`,
            );
            checkSample(
              shape,
              each,
              rows.map(({ row }) => row),
            );
          }
        }
      },
    };
  }

  async function printing(db: Database, script: string, args: string[]): Promise<Route> {
    const running = await streaming(startPrinter(bench, script, args));
    return {
      db,
      running,
      holds: async ({ total }) => running.count() >= total,
      async check(backlogs) {
        await running.stop();
        const samples = new Map(db.tables.map((table) => [`${db.schema}.${table}`, [] as ArrivedRow[]]));
        for (const line of running.lines()) {
          const { table, after } = JSON.parse(line);
          if (after.id % SAMPLE === 0) samples.get(table)!.push(after);
        }
        for (const { shape, each } of backlogs) {
          for (const table of shape.tables) checkSample(shape, each, samples.get(`${db.schema}.${table}`)!);
        }
      },
    };
  }

  async function library(style: string) {
    const db = await source();
    const config = { name: uniqueName('shapes'), source: { url: db.url, tables: db.tables }, copy: 'never' };
    return printing(db, 'application.js', [JSON.stringify({ ...config, style, sample: SAMPLE })]);
  }

  return {
    'postgres-kafka': async () => toKafka(await source()),
    mysql: async () => toKafka(await mysqlDatabase(bench, (await mysql()).url, shapes)),
    mariadb: async () => toKafka(await mysqlDatabase(bench, (await mariadb()).url, shapes)),
    debezium: () => asDebezium('json'),
    'debezium-schemas': () => asDebezium('json_with_schema'),
    avro: async () => toKafka(await source(), await avro()),
    replica: async () => toReplica(await source()),
    'kafka-replica': () => fromKafka(),
    'avro-replica': async () => fromKafka(await avro()),
    async stdout() {
      const db = await source();
      return printing(db, '../../dist/bin/tailrace.js', ['tail', db.url, ...db.tables]);
    },
    'own-sink': () => library('sink'),
    loop: () => library('loop'),
    async cache() {
      const [db, { url }] = await Promise.all([source(), redis()]);
      const client = await createClient({ url }).connect();
      bench.defer(() => client.destroy());
      const keys = Object.fromEntries(db.tables.map((table) => [table, [`row:${table}:{id}`]]));
      let others = 0;
      return {
        ...(await run(db, { type: 'redis', url, keys })),
        async prepare({ shape, each }) {
          others = await client.dbSize();
          const fill = `for id = 1, ${each} do redis.call('SET', 'row:' .. ARGV[1] .. ':' .. id, 'cached') end`;
          for (const table of shape.tables) await client.eval(fill, { arguments: [table] });
        },
        holds: async () => (await client.dbSize()) <= others,
        async check() {
          if ((await client.keys('row:*')).length > 0) throw new Error('Some keys were not deleted.');
        },
      };
    },
    async warehouse() {
      const [db, { url }] = await Promise.all([source(), warehouse()]);
      const name = uniqueName('shapes');
      const count = `select sum(total_rows) from system.tables where database = '${name}'`;
      return {
        ...(await run(db, { type: 'clickhouse', url: `${url}/${name}` })),
        // The last block would linger for up to a second, but a change of layout sends it on.
        prepare: ({ total }) =>
          db.run(`alter table warm_0 add c${total} int; update warm_0 set paid = true where id = 1`),
        holds: async ({ shape, each }) =>
          Number(await clickHouseQuery(url, `${count} and name like '${shape.name}%rows'`)) >=
          each * shape.tables.length,
      };
    },
    async search() {
      const [db, server] = await Promise.all([source(), search()]);
      const route = await run(db, { type: 'elasticsearch', url: server.url });
      const holds = async ({ shape, each }: Backlog) =>
        (await server.operations(`${route.name}.public.${shape.name}_*`)) >= each * shape.tables.length;
      return { ...route, holds };
    },
  };
}
