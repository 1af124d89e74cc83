// What the comparison with Debezium does not reach.
import { expect, test } from 'vitest';
import { tailrace } from '../../src/index.ts';
import { changeOf, encode, INTEGER, tableOf, TEXT } from '../formats/messages.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { postgresDatabase, readTopic, uniqueName } from '../support/index.ts';

const table = tableOf({ id: INTEGER, region: TEXT });
const outbox = tableOf({ id: INTEGER, aggregatetype: TEXT, aggregateid: TEXT, payload: { kind: 'bytes' } });
const bare = { key_converter: 'json', value_converter: 'json' };
const texts = (...args: Parameters<typeof encode>) =>
  encode(...args).map(({ topic, value }) => `${topic} ${String(value)}`);

test.each([
  ['drop', []],
  ['keep-tombstone', [null]],
  ['delete-to-tombstone', [null]],
  ['rewrite', ['{"id":1,"region":null,"__deleted":"true"}']],
])('flatten with deletes: %s', (deletes, values) => {
  const messages = encode([changeOf(table, ['1', undefined], undefined)], {
    debezium: { ...bare, transforms: [{ type: 'flatten', deletes }] },
  });
  expect(messages.map(({ value }) => value && value.toString())).toEqual(values);
});

test('later transforms see the topic that a row chose', () => {
  const transforms = [
    { type: 'flatten', route_by: 'region' },
    { type: 'drop', when: { topic: 'us' } },
  ];
  const changes = ['eu', 'us', null].map((region) => changeOf(table, undefined, ['1', region]));
  expect(texts(changes, { debezium: { ...bare, transforms } })).toEqual([
    'eu {"id":1,"region":"eu"}',
    'shop.public.t {"id":1,"region":null}',
  ]);
});

test('an outbox payload of bytes goes out as it is', () => {
  const debezium = { key_converter: 'string', value_converter: 'bytes', transforms: [{ type: 'outbox' }] };
  expect(encode([changeOf(outbox, undefined, ['1', 'order', 'k', '\\x00ff'])], { debezium })).toMatchObject([
    { topic: 'outbox.event.order', key: Buffer.from('k'), value: Buffer.from([0, 255]), headers: { id: '1' } },
  ]);
});

test('an outbox row that cannot be routed stops the sink with its cause', () => {
  const options = { debezium: { transforms: [{ type: 'outbox', stop_on_update: true }] } };
  expect(() => encode([changeOf(outbox, undefined, ['1', null, 'k', null])], options)).toThrow('has no aggregatetype');
  expect(() => encode([changeOf(outbox, ['1', 'a', 'k', null], ['1', 'b', 'k', null])], options)).toThrow(
    'was updated',
  );
  expect(() => encode([changeOf(table, undefined, ['1', 'eu'])], options)).toThrow('needs the field payload');
});

test('skipped operations send nothing, not even a tombstone', () => {
  const changes = [changeOf(table, ['1', 'a'], undefined), changeOf(table, ['1', 'a'], ['2', 'a'])];
  expect(encode(changes, { debezium: { skip: ['u', 'd'] } })).toEqual([]);
});

test("Debezium's losses are not copied", () => {
  const columns = tableOf({ id: { kind: 'integer', bits: 64, unsigned: true }, note: TEXT, pair: TEXT }).columns;
  const lossy = {
    ...table,
    columns: columns.map((column) => ({
      ...column,
      ...(column.name === 'note' ? { default: `'x'` } : { nativeType: 'public.pair' }),
    })),
  };
  const [line] = texts([changeOf(lossy, undefined, ['18446744073709551615', null, '(1,a)'])], { debezium: {} });
  expect(line).toContain('"default":"x"');
  expect(line).toContain('"after":{"id":18446744073709551615,"note":null,"pair":"(1,a)"}');
});

test('a transaction of many batches is counted whole, and a TOAST value is no placeholder', async () => {
  const { brokers } = await sharedKafka();
  const db = await postgresDatabase(
    'create table t (id int primary key, n int, body text); alter table t alter body set storage external',
  );
  const name = uniqueName('counted');
  const app = tailrace({
    name,
    source: { url: db.url },
    sinks: {
      kafka: { type: 'kafka', brokers, partitions: 1, debezium: { value_converter: 'json', transactions: true } },
    },
  });
  await app.run({ once: true });
  await db.sql(
    `insert into t select id, 0, repeat('x', 5000) from generate_series(1, 1000) id; update t set n = 1 where id = 1`,
  );
  await app.run({ once: true });

  const values = async (topic: string) =>
    (await readTopic(brokers, `${name}.${topic}`)).map(({ value }) => JSON.parse(value!));
  expect(await values('transaction')).toMatchObject([{ status: 'BEGIN' }, { status: 'END', event_count: 1001 }]);
  expect((await values('public.t')).at(-1)).toMatchObject({
    after: { n: 1, body: 'x'.repeat(5000) },
    transaction: { total_order: 1001 },
  });
});
