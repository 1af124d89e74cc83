import { randomBytes } from 'node:crypto';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { describeTopic, offsetsAt, partitionsOf } from '../../src/clients/kafka/admin.ts';
import { Cluster } from '../../src/clients/kafka/cluster.ts';
import { GroupMember } from '../../src/clients/kafka/group-member.ts';
import { PartitionReader, readRanges } from '../../src/clients/kafka/partition-reader.ts';
import { Producer, type ProducerOptions } from '../../src/clients/kafka/producer.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { cleanUp, eventually, readTopic, uniqueName, writeTopic } from '../support/index.ts';
import { send } from './send.ts';

const { brokers } = await sharedKafka();
const cluster = new Cluster({ brokers });
cleanUp(() => cluster.close());
afterEach(() => void vi.useRealTimers());

async function open(options: Partial<ProducerOptions> = {}) {
  const producer = await Producer.open({ brokers, partitions: 1, ...options });
  cleanUp(() => producer.close());
  return producer;
}

const say = (producer: Producer, topic: string, value: string) => send(producer, [{ topic, key: 'k', value }]);
const valuesOf = async (topic: string) => (await readTopic(brokers, topic)).map(({ value }) => value);

async function readOurselves(topic: string, from = 0) {
  const ends = await offsetsAt(cluster, partitionsOf(await describeTopic(cluster, topic)), 'end');
  const ranges = ends.map((end) => ({ ...end, offset: from, end: end.offset }));
  const records = [];
  for await (const fetched of readRanges({ brokers }, ranges)) records.push(...fetched.records);
  return records;
}

describe('the producer', () => {
  test('stores each of many overlapping sends once, in order', async () => {
    const [producer, topic] = [await open(), uniqueName()];
    const values = Array.from({ length: 200 }, (_, index) => String(index));
    const writer = await producer.topic(topic);
    await Promise.all(values.map((value) => (writer.add({ key: 'k', value }), producer.flush())));
    expect(await valuesOf(topic)).toEqual(values);
  });

  test('gathers a backlog that is spread thin, and still stores it in order or says that it failed', async () => {
    const [producer, topic] = [await open({ partitions: 8 }), uniqueName()];
    const writer = await producer.topic(topic);
    const add = (round: number) => {
      for (let partition = 0; partition < 8; partition++) {
        writer.add({ key: null, value: String(round).padEnd(round % 2 ? 1 : 40_000), partition });
      }
      return producer.flushSoon();
    };
    // The third call sends the first two, and a timer the fifth.
    await Promise.all([0, 1, 3, 5, 6].map(add));
    const stored = (await readTopic(brokers, topic)).filter(({ partition }) => partition === 7);
    expect(stored.map(({ value }) => Number(value))).toEqual([0, 1, 3, 5, 6]);

    const last = add(8);
    producer.close();
    await expect(last).rejects.toThrow('closed');
  });

  test("puts keys where Java's partitioner does", async () => {
    const [producer, ours, theirs] = [await open({ partitions: 7 }), uniqueName(), uniqueName()];
    const keys = Array.from({ length: 300 }, (_, index) => `${'é'.repeat(index % 9)}${index}`);
    await producer.topic(theirs);
    await send(
      producer,
      keys.map((key) => ({ topic: ours, key, value: 'v' })),
    );
    await writeTopic(
      brokers,
      theirs,
      keys.map((key) => [key, 'v']),
    );
    const places = async (topic: string) =>
      (await readTopic(brokers, topic)).map(({ key, partition }) => [key, partition]);
    expect(await places(ours)).toEqual(await places(theirs));
  });

  test('writes fields of every length, as kcat and our reader both read them', async () => {
    const [producer, topic] = [await open(), uniqueName()];
    const sizes = [0, 1, 50, 63, 64, 65, 8150, 8191, 8192, 300_000, 10, 700_000, 2_000_000, 3];
    const timestamp = Date.now();
    const messages = sizes.map((size, index) => ({
      topic,
      key: index % 3 ? 'k'.repeat((size % 9000) + 1) : null,
      value: size === 50 ? null : 'v'.repeat(size),
      headers: Array.from(
        { length: index === 1 ? 70 : index % 3 },
        (_, n) => [`h${n}`, n ? 'x'.repeat(size % 9000) : null] as const,
      ),
      timestamp: timestamp - (index % 2) * 2 ** 33,
    }));
    await send(producer, messages);
    const expected = messages.map(({ key, value, headers, timestamp }) => ({
      key,
      value,
      headers: Object.fromEntries(headers),
      timestamp,
    }));
    expect(await readTopic(brokers, topic)).toMatchObject(expected);
    const text = (bytes: Buffer | null) => bytes && bytes.toString();
    const read = (await readOurselves(topic)).map(({ key, value, headers, timestamp }) => ({
      key: text(key),
      value: text(value),
      headers: Object.fromEntries(headers.map(([name, content]) => [name, text(content)])),
      timestamp,
    }));
    expect(read).toEqual(expected);
  });

  test('writes batches of many blocks, whether or not each can be compressed', async () => {
    const [producer, topic] = [await open(), uniqueName()];
    const noise = (size: number) => randomBytes(size).toString('base64');
    const values = [40, 300, 59_000, 5, 200_000, 700_000].flatMap((size) => [noise(size), 'plain '.repeat(size / 5)]);
    await send(
      producer,
      values.map((value) => ({ topic, key: 'k', value })),
    );
    expect(await valuesOf(topic)).toEqual(values);
  });

  test('refuses a message that is too large before sending it, and keeps the others', async () => {
    const [producer, topic] = [await open(), uniqueName()];
    const writer = await producer.topic(topic, { config: { 'max.message.bytes': '10000' } });
    const noise = Array.from({ length: 5 }, () => randomBytes(3000).toString('hex'));
    for (const value of noise) writer.add({ key: 'k', value });
    expect(() => writer.add({ key: 'k', value: randomBytes(10_000) })).toThrow(/allows 10000/);
    await say(producer, topic, 'after');
    expect(await valuesOf(topic)).toEqual([...noise, 'after']);
  });

  test('is fenced, with no transaction, on a partition that a newer one has written to', async () => {
    const [transactionalId, topic] = [uniqueName(), uniqueName()];
    const old = await open({ transactionalId });
    await say(old, topic, 'old');
    await say(await open({ transactionalId }), topic, 'new');
    await expect(say(old, topic, 'late')).rejects.toMatchObject({ code: 'fenced' });
    expect(await valuesOf(topic)).toEqual(['old', 'new']);
  });

  test('renews its id after a day, but not once it has been replaced', async () => {
    const [transactionalId, topic] = [uniqueName(), uniqueName()];
    const timestamp = Date.now();
    const sayAfterADay = (value: string) => {
      vi.setSystemTime(Date.now() + 25 * 3600 * 1000);
      return send(producer, [{ topic, key: 'k', value, timestamp }]);
    };
    const producer = await open({ transactionalId });
    await say(producer, topic, 'first');
    await sayAfterADay('second');
    await open({ transactionalId });
    await expect(sayAfterADay('third')).rejects.toMatchObject({ code: 'fenced' });
    expect(await valuesOf(topic)).toEqual(['first', 'second']);
  });
});

describe('the reader', () => {
  test('skips aborted transactions and markers', async () => {
    const [options, topic] = [{ transactionalId: uniqueName(), transactionTimeoutMs: 60_000 }, uniqueName()];
    const old = await open(options);
    await say(old, topic, 'kept');
    await old.commit();
    await say(old, topic, 'aborted');
    const next = await open(options);
    await expect(old.commit()).rejects.toMatchObject({ code: 'fenced' });
    await say(next, topic, 'also kept');
    await next.commit();
    expect((await readOurselves(topic)).map(({ value }) => String(value))).toEqual(['kept', 'also kept']);
    expect(await valuesOf(topic)).toEqual(['kept', 'also kept']);
  });

  test.each(['gzip', 'snappy', 'lz4', 'zstd'])('reads %s, from the middle of a batch', async (codec) => {
    const [producer, topic] = [await open(), uniqueName()];
    const values = Array.from({ length: 500 }, (_, index) => `${index} ${'abc'.repeat(100)}`);
    // The broker compresses again, as Java's producer would.
    await producer.topic(topic, { config: { 'compression.type': codec } });
    await send(
      producer,
      values.map((value) => ({ topic, key: 'k', value })),
    );
    expect((await readOurselves(topic, 7)).map(({ value }) => String(value))).toEqual(values.slice(7));
  });

  test('calls an offset that the partition lacks a gap', async () => {
    const topic = uniqueName();
    await say(await open(), topic, 'only');
    const reader = new PartitionReader({ brokers });
    cleanUp(() => reader.close());
    await reader.seek([{ topic, partition: 0, offset: 5 }]);
    await expect(reader.poll()).rejects.toMatchObject({ code: 'gap' });
  });
});

test('a group shares out partitions, keeps offsets, and fences a past generation', async () => {
  const [topic, group] = [uniqueName(), uniqueName()];
  await (await open({ partitions: 5 })).topic(topic);
  const [first, second] = [new GroupMember({ brokers }, group), new GroupMember({ brokers }, group)];
  cleanUp(() => Promise.all([first.leave(), second.leave()]));
  const alone = await first.join([topic]);
  expect(alone.partitions).toHaveLength(5);

  const joining = second.join([topic]);
  await eventually(() => alone.signal.aborted);
  await alone.commit([{ topic, partition: 3, offset: 42 }]);
  const shares = await Promise.all([first.join([topic]), joining]);
  expect(shares.map(({ partitions }) => partitions.length).sort((a, b) => a - b)).toEqual([2, 3]);
  await expect(alone.commit([{ topic, partition: 3, offset: 1 }])).rejects.toMatchObject({ code: 'fenced' });

  await second.leave();
  await eventually(() => shares[0].signal.aborted);
  expect(await (await first.join([topic])).committed()).toEqual([{ topic, partition: 3, offset: 42 }]);
});
