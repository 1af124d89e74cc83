// Through the sink's own interface, since only there can a test decide the order of two owners' writes.
import { expect, test } from 'vitest';
import type { Claim, Sink } from '../../src/change/sink.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { bareSink, expectOlderClaimFenced, items, state } from '../sinks/contract-fencing.ts';
import { cleanUp, eventually, foldByKey, readTopic, uniqueName } from '../support/index.ts';
import { topicTarget } from './topic-target.ts';

const { brokers } = await sharedKafka();

async function own(sink: Sink) {
  const claim = await sink.claim(['log']);
  cleanUp(() => claim.release());
  await claim.prepare(items, undefined);
  return claim;
}

async function titlesIn(claim: Claim) {
  const titles = [];
  for await (const changes of claim.readBack!(items)) titles.push(...changes.map(({ after }) => after?.text(1)));
  return titles;
}

test.each(['at-least-once', 'exactly-once'])('an older %s claim can neither write nor save', async (delivery) => {
  const name = uniqueName();
  await expectOlderClaimFenced(name, await topicTarget({ delivery })({ name, schema: 'public' }));
});

test('with no fencing, a late checkpoint of an older owner is ignored, and written over', async () => {
  const name = uniqueName();
  const sinkOf = () => bareSink(name, { type: 'kafka', brokers, fencing: false });
  const zombieSink = await sinkOf();
  const zombie = await own(zombieSink);
  const owner = await own(await sinkOf());
  await owner.save({ position: 'new' });
  // It froze between looking and writing.
  zombieSink.store.read = async () => new Map();
  await zombie.save({ position: 'old' });
  const checkpoint = async () => foldByKey(await readTopic(brokers, `${name}.tailrace-checkpoint-out`));
  expect((await checkpoint()).get(`${name}/out/position`)).toBe('old');

  expect((await (await sinkOf()).store.read('')).get('position')).toBe('new');
  await owner.save({ other: 'x' });
  expect((await checkpoint()).get(`${name}/out/position`)).toBe('new');
});

test('sinks that share a checkpoint topic keep their records apart', async () => {
  const checkpoint_topic = uniqueName();
  const [one, other] = await Promise.all(
    [1, 2].map(() => bareSink(uniqueName(), { type: 'kafka', brokers, checkpoint_topic })),
  );
  expect(await one!.store.read('')).toEqual(new Map());
  await one!.store.write({ a: 'x'.repeat(3_000_000), b: '1' });
  await (await own(other!)).save({ b: '2' });
  await one!.store.write({ a: null });
  expect(await one!.store.read('')).toEqual(new Map([['b', '1']]));
  expect(await other!.store.read('')).toEqual(new Map([['b', '2']]));
});

test('exactly-once reads back what was saved, without waiting for the open transaction', async () => {
  const claim = await own(await bareSink(uniqueName(), { type: 'kafka', brokers, delivery: 'exactly-once' }));
  await Promise.all([
    claim.write([state('read', ['1', 'saved'])]),
    claim.save({ position: '1' }),
    claim.write([state('read', ['2', 'open'])]),
  ]);
  expect(await titlesIn(claim)).toEqual(['saved']);
});

test('a transaction that outlasts its timeout stops the sink, and is not tried for ever', async () => {
  const config = { type: 'kafka', brokers, delivery: 'exactly-once', transaction_timeout_seconds: 1 };
  const claim = await own(await bareSink(uniqueName(), config));
  await eventually(() => expect(claim.write([state('read', ['1', 'slow'])])).rejects.toMatchObject({ code: 'limit' }));
});
