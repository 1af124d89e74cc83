// Through the library and the command, into real sinks.
import { createClient } from '@redis/client';
import { beforeAll, expect, test } from 'vitest';
import { createSource } from '../../src/sources/mysql/index.ts';
import { rowsOf, topicTarget } from '../kafka/topic-target.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { sharedRedis } from '../servers/redis.ts';
import { sinkContract } from '../sinks/contract.ts';
import type { ContractSource } from '../sinks/contract-source.ts';
import { replicaTarget } from '../sinks/replica-target.ts';
import { appOf, running } from '../sinks/running.ts';
import { searchServer } from '../sinks/search-server.ts';
import { searchTarget } from '../sinks/search-target.ts';
import { warehouse, warehouseTarget } from '../sinks/warehouse-target.ts';
import { cleanUp, eventually, mysqlDatabase, postgresDatabase, startTailrace, uniqueName } from '../support/index.ts';
import { type Flavour, onBothServers, purgeLog } from './flavours.ts';
import { contextOf } from './follow.ts';
import { edgeValues, insertColumns } from './sample-values.ts';

async function contractSource(server: { url: string }): Promise<ContractSource> {
  const db = await mysqlDatabase('', server);
  return {
    url: db.url,
    schema: db.name,
    sql: db.sql,
    retype: (table, column, type) => `alter table ${table} modify ${column} ${type}`,
    async evictReader() {
      const others = await db.sql(
        'select id from information_schema.processlist where db = database() and id <> connection_id()',
      );
      for (const { id } of others) await db.sql(`kill ${id}`).catch(() => {});
    },
    loseLog: () => purgeLog(db),
  };
}

onBothServers(({ ownServer, isMysql, resetLog }) => {
  let server: Awaited<ReturnType<Flavour['ownServer']>>;
  beforeAll(async () => void (server = await ownServer()));
  const source = () => contractSource(server);

  // The two servers differ only up to the source's contract, so they share the sinks out.
  if (isMysql) {
    sinkContract('A replica', replicaTarget, { source });
    sinkContract('A topic', topicTarget(), { source, stopsAtGap: true });
  } else {
    sinkContract('A warehouse', warehouseTarget, { source });
    sinkContract('A search index', searchTarget(), { source });
  }

  test('every sink takes the edge values of every type, copied and streamed, and verifies equal', async () => {
    const edges = edgeValues(isMysql);
    const { create, insert } = insertColumns(
      't',
      edges.map(({ type, values }) => [type, values.map(([literal]) => literal)]),
    );
    const db = await mysqlDatabase(
      `set sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+05:30'; ${create}; ${insert}`,
      server,
    );
    const name = uniqueName('shop');
    const [replica, { brokers }, search, analytics] = await Promise.all([
      postgresDatabase(),
      sharedKafka(),
      searchServer(undefined, name),
      warehouse(),
    ]);
    const sinks = {
      replica: { type: 'postgres', url: replica.url },
      events: { type: 'kafka', brokers },
      search: search.sink,
      warehouse: analytics.sink,
    };
    const app = appOf({ name, source: { url: db.url }, sinks });
    await app.run({ once: true });
    await db.sql(`update t set id = id + 100; ${insert}`);
    await app.run({ once: true });
    const verified = await app.verify();
    for (const sink of Object.keys(sinks)) expect(verified[sink], sink).toMatchObject({ equal: true });

    const count = Number(await db.value('select count(*) from t'));
    const unsigned = `c${edges.findIndex(({ type }) => type === 'bigint unsigned')}`;
    expect(await replica.value(`select max(${unsigned}) from "${db.name}".t`)).toBe('18446744073709551615');
    expect(await analytics.select(`select max(${unsigned}) as most from db.t`)).toEqual([
      { most: '18446744073709551615' },
    ]);
    expect(await rowsOf(brokers, `${name}.${db.name}.t`)).toHaveLength(count);
    expect(await search.search(`${name}.${db.name}.t`)).toHaveLength(count);
  });

  test('a cascade reaches the replica and clears the cache, and wait covers it', async () => {
    const db = await mysqlDatabase(
      `create table users (id int primary key);
      create table orders (id int primary key, user int, foreign key (user) references users (id) on delete cascade on update cascade);
      insert into users values (1), (2); insert into orders values (10, 1), (20, 2)`,
      server,
    );
    const [name, replica, { url }] = [uniqueName('shop'), await postgresDatabase(), await sharedRedis()];
    const redis = await createClient({ url }).connect();
    cleanUp(() => redis.destroy());
    const cache = { type: 'redis', url, keys: { orders: [`${name}:order:{id}`] } };
    const { arrived } = await running({
      name,
      source: { url: db.url, tables: ['orders'] },
      sinks: { replica: { type: 'postgres', url: replica.url }, cache },
    });
    await redis.set(`${name}:order:10`, 'cached');
    await db.sql('delete from users where id = 1; update users set id = 3');
    await arrived();
    expect(await replica.sql(`select * from "${db.name}".orders`)).toEqual([{ id: '20', user: '3' }]);
    expect(await redis.get(`${name}:order:10`)).toBeNull();
  });

  test('killed in the middle of a copy under writes, it goes on from its cursor and ends equal', async () => {
    const db = await mysqlDatabase(
      `create table t (id varchar(32) primary key, n int); create table log (n int);
      insert into t with recursive s (n) as (select 1 union all select n + 1 from s where n < 900) select md5(n), n from s;
      insert into log select n from t`,
      server,
    );
    const replica = await postgresDatabase();
    const sink = { type: 'postgres', url: replica.url, chunk_bytes: 2000 };
    const config = { name: uniqueName('shop'), source: { url: db.url }, sinks: { out: sink } };
    const process = startTailrace(['run'], { ...config, sinks: { out: { ...sink, copy_rate: 300 } } });
    const copied = async () => Number(await replica.value(`select count(*) from "${db.name}".t`));
    let turn = 0;
    await eventually(async () => {
      await db.sql(`update t set id = md5(id) where n = ${++turn}; delete from t where n = ${900 - turn};
        insert into log values (${turn}); delete from log where n = ${2 * turn} limit 1`);
      return (await copied()) > 100;
    });
    await process.kill();
    expect(await copied()).toBeLessThan(800);
    await db.sql('update t set n = -n where n % 7 = 0');
    await appOf(config).run({ once: true });
    for (const table of ['t', 'log']) {
      expect(await replica.sql(`select * from "${db.name}".${table} order by n`)).toEqual(
        await db.sql(`select * from ${table} order by n`),
      );
    }
  });

  test('wait takes no checkpoint from before a reset for one that has the new transactions', async () => {
    const [db, replica] = [
      await mysqlDatabase('create table t (id int primary key)', server),
      await postgresDatabase(),
    ];
    const config = {
      name: uniqueName('shop'),
      source: { url: db.url },
      sinks: { out: { type: 'postgres', url: replica.url } },
    };
    await appOf(config).run({ once: true });
    await db.sql(`${resetLog}; insert into t values (1)`);
    // It has the lock, as an owner does that has yet to find the gap.
    const owner = createSource({ url: db.url }, { ...contextOf(db.url), name: config.name });
    const lock = await owner.lock(new AbortController().signal);
    cleanUp(() => lock.release());
    await expect(appOf(config).wait('out', { signal: AbortSignal.timeout(300) })).rejects.toThrow(/timeout/);
    await lock.release();
    await running(config);
    expect(await replica.sql(`select * from "${db.name}".t`)).toEqual([{ id: '1' }]);
  });

  test('a write that was logged as SQL text stops the sink until a backfill is asked for', async () => {
    const [db, replica] = [
      await mysqlDatabase('create table t (id int primary key)', server),
      await postgresDatabase(),
    ];
    const app = appOf({
      name: uniqueName('shop'),
      source: { url: db.url },
      sinks: { out: { type: 'postgres', url: replica.url } },
    });
    await app.run({ once: true });
    await db.sql('set binlog_format = STATEMENT; insert into t values (1)');
    for (let tries = 0; tries < 2; tries++) await expect(app.run({ once: true })).rejects.toThrow(/logged as SQL text/);
    await app.backfill('out');
    await app.run({ once: true });
    expect(await replica.sql(`select * from "${db.name}".t`)).toEqual([{ id: '1' }]);
  });
});
