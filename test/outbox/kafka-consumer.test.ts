import { expect, test } from 'vitest';
import { ensureTopic } from '../../src/clients/kafka/admin.ts';
import { Cluster } from '../../src/clients/kafka/cluster.ts';
import { groupLags } from '../../src/outbox/kafka/group-lag.ts';
import { cleanUp, eventually, faultyProxy, readTopic, writeTopic } from '../support/index.ts';
import { byKey, Counted, counted, gate, keysUpTo, running, setUp, topics, upTo } from './fixture.ts';

async function shop(partitions = 3) {
  const made = await setUp('postgres');
  const { kafka: usual, prefix } = await topics();
  const kafka = { ...usual, partitions };
  await running(made.box.relay({ to: kafka }));
  return { ...made, kafka, prefix, lag: async () => (await groupLags(kafka, [prefix]))[0]?.lag };
}

test('members share the partitions, and each event takes effect once as they join and leave', async () => {
  const { kafka, prefix, emit, recorder, effects, lag, logged } = await shop();
  const keys = keysUpTo(12);
  const handled = [0, 0];
  const member = (at: number) => running(recorder(prefix, {}, () => handled[at]!++).start(kafka));
  const first = await member(0);
  await emit(counted(keys, 1));
  await eventually(() => handled[0]! > 0);
  await member(1);
  let n = 1;
  await eventually(async () => (await emit(counted(keys, 1, ++n)), handled[1]! > 0));
  await first.stop();
  await emit(counted(keys, 1, ++n));
  await expect.poll(effects).toEqual(Object.fromEntries(keys.map((key) => [key, upTo(n)])));
  await expect.poll(lag).toBe(0);
  expect(logged).toEqual([]);
});

test('a slow key holds up no other, but no offset is committed past it', async () => {
  const { kafka, prefix, emit, recorder, effects, lag } = await shop(1);
  const [begun, slow] = [gate(), gate()];
  await running(recorder(prefix, {}, ({ key }) => key === 'slow' && (begun.open(), slow.opened)).start(kafka));
  await emit(counted(['quick'], 1));
  await expect.poll(lag).toBe(0);
  await emit(counted(['slow'], 1));
  await begun.opened;
  for (const from of [2, 302]) {
    await emit(counted(['quick'], 300, from));
    await expect.poll(effects).toEqual({ quick: upTo(from + 299) });
  }
  expect(await lag()).toBe(601);
  slow.open();
  await expect.poll(lag).toBe(0);
});

test('while the database is down, offsets stay where they are and no attempt is spent', async () => {
  const { kafka, prefix, emit, recorder, effects, lag, logged, boxAt, db } = await shop();
  const proxy = await faultyProxy(db.url);
  await running(recorder(prefix, { attempts: 1 }, undefined, boxAt(proxy.url)).start(kafka));
  await emit(counted(['k'], 1));
  await expect.poll(lag).toBe(0);
  proxy.refuse();
  await emit(counted(['k'], 2, 2));
  await eventually(async () => (await lag()) === 2 && logged.length > 6);
  expect(await lag()).toBe(2);
  proxy.heal();
  await expect.poll(effects).toEqual({ k: [1, 2, 3] });
});

test('what cannot be handled is parked and copied to the dead-letter topic; ids need not be UUIDs, or be there', async () => {
  const { box, kafka, prefix, recorder, effects } = await shop();
  const write = (key: string, value: string, ...headers: string[]) =>
    writeTopic(
      kafka.brokers,
      `${prefix}.counter`,
      [[key, value]],
      headers.flatMap((header) => ['-H', header]),
    );
  await write('broken', '{"key": ', 'type=counter.counted', 'id=1');
  await write('untyped', '{}');
  await write('a', '{"key":"a","n":1}', 'type=counter.counted', 'id=1');
  await write('a', '{"key":"a","n":1}', 'type=counter.counted', 'id=1');
  await write('a', '{}', 'type=counter.unheard-of', 'id=2');
  await write('a', '{"key":"a","n":2}', 'type=counter.counted');
  await running(recorder(prefix, { attempts: 1 }).start({ ...kafka, deadLetterTopic: `${prefix}.dead` }));
  await expect.poll(effects).toEqual({ a: [1, 2] });
  await expect
    .poll(async () => (await box.deadLetters.list()).map(({ error }) => error).sort())
    .toEqual([
      'Invalid counter.counted event: it is not JSON',
      'The message has no "type" header, so no handler can be chosen for it.',
    ]);
  expect((await readTopic(kafka.brokers, `${prefix}.dead`)).find(({ key }) => key === 'broken')).toMatchObject({
    value: '{"key": ',
    headers: { id: '1', type: 'counter.counted', consumer: prefix, error: expect.stringContaining('not JSON') },
  });
});

test('ids are kept for longer than the topic keeps events, and are not pruned while the group lags', async () => {
  const { box, db, kafka, prefix, emit, count } = await shop(1);
  const cluster = new Cluster(kafka);
  cleanUp(() => cluster.close());
  const day = 86_400_000;
  await ensureTopic(cluster, {
    ...kafka,
    name: `${prefix}.counter`,
    config: { 'retention.ms': String(20 * day), 'segment.ms': String(day) },
  });
  const [repeated] = await emit(counted(['k'], 2));
  await eventually(async () => (await count('outbox')) === 0);
  const remember = (id: string, days: number) =>
    db.sql(`insert into tailrace.inbox values (now() - $3 * interval '1 day', $1, $2)`, [prefix, id, days]);
  await remember(repeated!, 400);
  await remember('within the retention', 21);
  await remember('past the retention', 23);

  const seen: { key: string; n: number }[] = [];
  const [begun, slow] = [gate(), gate()];
  const consumer = box
    .consumer(prefix, { inboxRetention: '1d' })
    .on(Counted, (data) => (seen.push(data), begun.open(), slow.opened));
  await running(consumer.start(kafka));
  await begun.opened;
  const old = `inbox where received_at < now() - interval '1 day'`;
  expect(await count(old)).toBe(3);
  slow.open();
  await expect
    .poll(() => db.sql(`select event_id from tailrace.${old}`))
    .toEqual([{ event_id: 'within the retention' }]);
  expect(byKey(seen)).toEqual({ k: [2] });
});
