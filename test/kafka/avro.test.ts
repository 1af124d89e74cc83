import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { runProgram } from '../../src/app/demo/install.ts';
import { describeTopic, offsetsAt, partitionsOf } from '../../src/clients/kafka/admin.ts';
import type { Cluster } from '../../src/clients/kafka/cluster.ts';
import { readRanges } from '../../src/clients/kafka/partition-reader.ts';
import { LIGHT_JVM, mavenJars, newestJava } from '../../src/app/demo/java.ts';
import { startRegistry } from '../servers/registry.ts';
import { owned, temporaryFolder } from '../support/index.ts';
import { relayed } from './relayed.ts';
import { appOf, shop } from './shop.ts';
import { EVERY_TYPE } from './values.ts';

const registry = await owned(startRegistry());
const AVRO = { format: 'avro', schema_registry: { url: registry.url } };
const ITEMS = `create table items (id int primary key, stock text); insert into items values (1, '5'), (2, '6')`;

async function call(method: string, path: string, body?: object) {
  const headers = { 'content-type': 'application/vnd.schemaregistry.v1+json' };
  return (await fetch(registry.url + path, { method, headers, body: body ? JSON.stringify(body) : null })).json();
}

async function recordsOf(cluster: Cluster, brokers: string[], topic: string) {
  const ends = await offsetsAt(cluster, partitionsOf(await describeTopic(cluster, topic)), 'end');
  const records = [];
  for await (const fetched of readRanges(
    { brokers },
    ends.map((end) => ({ ...end, offset: 0, end: end.offset })),
  )) {
    records.push(...fetched.records);
  }
  return records;
}

test('carries exact values to a replica, and reads its own topics back', async () => {
  const { db, app, relayOnce } = await relayed(EVERY_TYPE, AVRO);
  await relayOnce();
  await db.sql('update items set id = id + 100 where id < 6; delete from items where id = 6');
  await db.sql('alter table items add note text');
  await relayOnce();
  expect((await app.verify()).out).toMatchObject({ equal: true, tables: [{ rows: 6 }] });
});

test("Apache Avro's Java library reads it, by the schema that its id names in the registry", async () => {
  const { cluster, brokers, topic, runOnce } = await shop(EVERY_TYPE, AVRO);
  await runOnce();
  const values = (await recordsOf(cluster, brokers, topic('items'))).map(({ value }) => value!);
  const schemaFile = `${temporaryFolder()}/value.avsc`;
  writeFileSync(schemaFile, (await call('GET', `/schemas/ids/${values[0]!.readInt32BE(1)}`)).schema);
  const jars = await mavenJars('avro-1.12.0', ['org.apache.avro:avro:1.12.0']);
  const program = [...LIGHT_JVM, '-cp', `${jars}/*`, `${import.meta.dirname}/ReadAvro.java`, schemaFile];
  const printed = await runProgram((await newestJava()).program, [
    ...program,
    ...values.map((value) => value.toString('hex')),
  ]);
  expect(printed.split('\n')).toEqual(
    expect.arrayContaining([
      'c_bigint=-9223372036854775808',
      'c_bigint=9007199254740993',
      'c_real=0.1',
      'c_numeric_12_2_=-0.01',
      'c_numeric_12_2_=1.28',
      'c_numeric_12_2_=NaN',
      'c_numeric_40_0_=-170141183460469231731687303715884105728',
      'c_date=2024-02-29',
      'c_date=0001-01-01',
      'c_date=infinity',
      'c_time=04:05:06.700',
      'c_timestamp=1969-12-31T23:59:59.999999',
      'c_timestamp=9999-12-31T23:59:59.999999',
      'c_timestamptz=2024-03-04T02:05:06.789Z',
      'c_uuid=a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11',
      'c_int_array=[1, null]',
      'c_int_array=[0:1]={1,2}',
      'gr__e_=1',
      'gr__e=2',
    ]),
  );
});

test('registers a changed table, and stops at one that the registry refuses, naming the column', async () => {
  const { db, topic, runOnce, relayOnce } = await relayed(ITEMS, AVRO);
  const subject = `${topic('items')}-value`;
  await runOnce();
  await call('PUT', `/config/${subject}`, { compatibility: 'BACKWARD' });
  await db.sql('alter table items add note text');
  await relayOnce();
  expect(await call('GET', `/subjects/${subject}/versions`)).toEqual([1, 2]);

  await db.sql('alter table items alter stock type int using stock::int');
  await expect(runOnce()).rejects.toMatchObject({
    code: 'setup',
    message: expect.stringMatching(/public\.items, because of column stock\./),
  });
  await call('PUT', `/config/${subject}`, { compatibility: 'NONE' });
  await relayOnce();
});

test('leaves no key in an old spelling when the format or the type of the key changes', async () => {
  const { db, cluster, brokers, topic, config, runOnce, downstream, expectEqual } = await relayed(ITEMS);
  await runOnce();
  const app = appOf({ ...config, sinks: { out: { ...config.sinks.out, ...AVRO } } });
  await app.run({ once: true });
  await db.sql('alter table items alter id type bigint');
  await app.run({ once: true });
  const latest = new Map(
    (await recordsOf(cluster, brokers, topic('items'))).map(({ key, value }) => [key!.toString('hex'), value]),
  );
  expect([latest.size, [...latest.values()].filter(Boolean).length]).toEqual([6, 2]);
  await downstream.run({ once: true });
  await expectEqual();
});
