import {
  AclOperations,
  AclPermissionTypes,
  createAclsV3,
  ResourcePatternTypes,
  ResourceTypes,
} from '@platformatic/kafka';
import { expect } from 'vitest';
import { ensureTopic } from '../../src/clients/kafka/admin.ts';
import { Cluster } from '../../src/clients/kafka/cluster.ts';
import { clickHouseQuery, sharedClickHouse } from '../servers/clickhouse.ts';
import { startKafka } from '../servers/kafka.ts';
import { sharedOpenSearch } from '../servers/opensearch.ts';
import { startRedis } from '../servers/redis.ts';
import { cleanUp, eventually, freePort, owned, postgresDatabase, tailrace, uniqueName } from '../support/index.ts';
import { doctorOf, ORDERS, sideBySide } from './scene.ts';

async function configFor(sinks: object) {
  return { name: uniqueName('shop'), source: { url: (await postgresDatabase(ORDERS)).url }, sinks };
}

sideBySide({
  async 'each sink that is out of reach is a fault of its own'() {
    const address = `127.0.0.1:${await freePort()}`;
    const sinks = {
      events: { type: 'kafka', brokers: [address] },
      replica: { type: 'postgres', url: `postgres://app:hunter2@${address}/x` },
      search: { type: 'elasticsearch', url: `http://app:hunter2@${address}` },
      cache: { type: 'redis', url: `redis://app:hunter2@${address}`, keys: { orders: ['order:{id}'] } },
      warehouse: { type: 'clickhouse', url: `http://app:hunter2@${address}/x` },
    };
    const { code, findings, faults } = await doctorOf(await configFor(sinks));
    expect(code).toBe(1);
    expect(faults).not.toContain('hunter2');
    for (const name of Object.keys(sinks)) {
      expect(findings[`sink ${name}`]!.at(-1)).toMatchObject({
        level: 'fault',
        message: expect.stringContaining(address),
      });
    }
  },

  async "Kafka's missing ACLs are named, and what it asks for is enough"() {
    const broker = await owned(
      startKafka({
        listeners: { LOGIN: 'SASL_PLAINTEXT' },
        properties: {
          'sasl.enabled.mechanisms': 'PLAIN',
          'listener.name.login.plain.sasl.jaas.config':
            'org.apache.kafka.common.security.plain.PlainLoginModule required user_app="hunter2";',
          'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
          'super.users': 'User:ANONYMOUS',
        },
      }),
    );
    const admin = new Cluster(broker);
    cleanUp(() => admin.close());
    const grant = (resourceType: number, resourceName: string, operation: string) =>
      admin.ask(createAclsV3.api, [
        {
          resourceType,
          resourceName,
          resourcePatternType: ResourcePatternTypes.LITERAL,
          principal: 'User:app',
          host: '*',
          operation: AclOperations[operation.toUpperCase() as 'READ'],
          permissionType: AclPermissionTypes.ALLOW,
        } as never,
      ]);
    const sasl = { mechanism: 'plain', username: 'app', password: 'hunter2' };
    const config = await configFor({ events: { type: 'kafka', brokers: [`127.0.0.1:${broker.ports.LOGIN}`], sasl } });
    const topic = `${config.name}.public.orders`;
    await ensureTopic(admin, { name: topic });
    await grant(ResourceTypes.TOPIC, topic, 'Read');

    const { faults } = await eventually(async () => {
      const report = await doctorOf(config);
      expect(report.faults).toContain(`The user lacks Write on topic ${topic}.`);
      return report;
    });
    for (const [, flags, kind, name] of faults.matchAll(/User:NAME (.*) --(topic|transactional-id) (\S+)/g)) {
      const type = kind === 'topic' ? ResourceTypes.TOPIC : ResourceTypes.TRANSACTIONAL_ID;
      for (const [, operation] of flags!.matchAll(/--operation (\w+)/g)) await grant(type, name!, operation!);
    }
    await eventually(async () =>
      expect(await doctorOf(config)).toMatchObject({ code: 0, warnings: expect.stringContaining('one replica') }),
    );
    expect(await tailrace(['run', '--once'], config)).toMatchObject({ code: 0 });
  },

  async "Redis's missing rights come with the ACL that is enough, and eviction is a risk"() {
    const redis = await owned(startRedis({ settings: { maxmemory: '100mb', 'maxmemory-policy': 'allkeys-lru' } }));
    await redis.cli('acl', 'setuser', 'app', 'on', '>hunter2', '+info', '+ping');
    await redis.cli('-n', '1', 'set', 'order:1', 'kept');
    const url = `redis://app:hunter2@127.0.0.1:${redis.port}/1`;
    const keys = { orders: ['order:{id}', 'list[{id}]'] };
    const config = await configFor({ cache: { type: 'redis', url, keys, tables: ['other'] } });
    await redis.cli(.../ACL SETUSER .*/.exec((await doctorOf(config)).faults)![0].split(' '));
    expect(await doctorOf(config)).toMatchObject({
      code: 0,
      warnings: expect.stringMatching(/"tables" has no effect[^]*may evict the checkpoint/),
    });
    expect((await redis.cli('-n', '1', 'keys', '*')).trim()).toBe('order:1');
    expect(await tailrace(['run', '--once'], config)).toMatchObject({ code: 0 });
  },

  async 'a search index that is blocked, or not durable, is found'() {
    const { url } = await sharedOpenSearch();
    const config = await configFor({ search: { type: 'elasticsearch', url } });
    expect(await doctorOf(config)).toMatchObject({ code: 0 });
    await tailrace(['run', '--once'], config);
    const put = (path: string, body: string) =>
      fetch(url + path, { method: 'PUT', body, headers: { 'content-type': 'application/json' } });
    await put(
      `/${config.name}.public.orders/_settings`,
      '{"index.translog.durability":"async","index.blocks.write":true}',
    );
    // The table's index counts beside those that the config names.
    const mixed = {
      type: 'elasticsearch',
      url,
      tables: ['orders'],
      indexes: { [`${config.name}.other`]: { table: 'other' } },
    };
    const { faults, warnings } = await doctorOf({ ...config, sinks: { search: mixed } });
    expect(faults).toContain('takes no writes');
    expect(warnings).toContain('before they are on disk');
    for (const [, path, body] of `${faults}\n${warnings}`.matchAll(/PUT (\S+) (.*)/g)) await put(path!, body!);
    expect((await doctorOf(config)).findings['sink search']!.filter(({ level }) => level !== 'ok')).toEqual([]);
  },

  async 'a warehouse table that does not sync its inserts is found'() {
    const { url } = await sharedClickHouse();
    const database = uniqueName('db');
    const config = await configFor({ warehouse: { type: 'clickhouse', url: `${url}/${database}` } });
    await tailrace(['run', '--once'], config);
    expect((await doctorOf(config)).findings['sink warehouse']!.filter(({ level }) => level !== 'ok')).toEqual([]);
    await clickHouseQuery(url, `ALTER TABLE ${database}.orders__rows MODIFY SETTING fsync_after_insert = 0`);
    expect((await doctorOf(config)).warnings).toContain(
      'Table orders__rows acknowledges inserts before they are on disk',
    );
  },
});
