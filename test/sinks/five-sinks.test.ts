import { createClient } from '@redis/client';
import { expect, test } from 'vitest';
import { clickHouseQuery, sharedClickHouse } from '../servers/clickhouse.ts';
import { startKafka } from '../servers/kafka.ts';
import { sharedRedis } from '../servers/redis.ts';
import { cleanUp, faultyProxy, foldByKey, owned, postgresDatabase, readTopic } from '../support/index.ts';
import { running } from './running.ts';
import { searchServer } from './search-server.ts';

test('with five sinks in one process and any one of them down, the others keep delivering', async () => {
  // A broker tells its clients where to find it, so it must know of its proxy.
  const kafkaProxy = await faultyProxy((): string => `kafka://127.0.0.1:${kafka.ports.PROXIED}`);
  const [kafka, source, replica, search, redis, clickHouse] = await Promise.all([
    owned(startKafka({ listeners: { PROXIED: 'PLAINTEXT' }, advertise: { PROXIED: kafkaProxy.port } })),
    postgresDatabase(`create table items (id int primary key, title text); insert into items values (1, 'first')`),
    postgresDatabase(),
    searchServer(),
    sharedRedis(),
    sharedClickHouse(),
  ]);
  const { name } = search;
  await clickHouseQuery(clickHouse.url, `create database ${name}`);
  cleanUp(() => clickHouseQuery(clickHouse.url, `drop database ${name}`));
  const cache = await createClient({ url: redis.url }).connect();
  cleanUp(() => cache.destroy());

  const proxies = {
    events: kafkaProxy,
    replica: await faultyProxy(replica.url),
    search: await faultyProxy(search.url),
    cache: await faultyProxy(redis.url),
    warehouse: await faultyProxy(new URL(`/${name}`, clickHouse.url).href),
  };
  const sinks = {
    events: { type: 'kafka', brokers: [`127.0.0.1:${kafkaProxy.port}`] },
    replica: { type: 'postgres', url: proxies.replica.url },
    search: { type: 'elasticsearch', url: proxies.search.url },
    cache: { type: 'redis', url: proxies.cache.url, keys: { items: [`${name}:{id}`] } },
    warehouse: { type: 'clickhouse', url: proxies.warehouse.url },
  };
  const has: Record<string, (title: string) => Promise<boolean>> = {
    events: async (title) =>
      [...foldByKey(await readTopic(kafka.brokers, `${name}.public.items`)).values()].join().includes(title),
    replica: async (title) => (await replica.value('select title from items')) === title,
    search: async (title) => (await search.search(`${name}.public.items`))[0]!.title === title,
    cache: async () => (await cache.get(`${name}:1`)) === null,
    warehouse: async (title) =>
      (await clickHouseQuery(clickHouse.url, `select title from ${name}.items`)).trim() === title,
  };
  const { arrived } = await running({ name, source: { url: source.url }, sinks });
  const expectDelivered = async (sink: string, title: string) => {
    await arrived(sink);
    expect(await has[sink]!(title), `${sink} has "${title}"`).toBe(true);
  };

  for (const [down, proxy] of Object.entries(proxies)) {
    const others = Object.keys(sinks).filter((sink) => sink !== down);
    for (const outage of ['stall', 'refuse'] as const) {
      const title = `${down} may ${outage}`;
      proxy[outage]();
      await cache.set(`${name}:1`, 'cached');
      await source.sql('update items set title = $1', [title]);
      await Promise.all(others.map((sink) => expectDelivered(sink, title)));
    }
    proxy.heal();
    await expectDelivered(down, `${down} may refuse`);
  }
});
