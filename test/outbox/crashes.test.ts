import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { startKafka } from '../servers/kafka.ts';
import { eventually, faultyProxy, owned, startNode, startTailrace, tailrace } from '../support/index.ts';
import { counted, keysUpTo, running, setUp, topics, upTo } from './fixture.ts';

const actor = (settings: object) =>
  startNode([fileURLToPath(new URL('actor.js', import.meta.url)), JSON.stringify(settings)]);

test('a dual write loses one event and invents another; the outbox does neither', async () => {
  const outcomeWith = async (dualWrite: boolean) => {
    const { db, effects } = await setUp('postgres');
    const { kafka, published } = await topics();
    for (const dieAt of ['before commit', 'after commit'])
      await actor({ role: 'shop', url: db.url, kafka, dieAt, dualWrite }).exited;
    if (!dualWrite) await tailrace(['run', '--once'], { name: 'shop', outbox: { url: db.url, ...kafka } });
    return { saved: Object.keys(await effects()), told: Object.keys(await published()) };
  };
  const [dual, boxed] = await Promise.all([outcomeWith(true), outcomeWith(false)]);
  expect(dual).toEqual({ saved: ['after commit'], told: ['before commit'] });
  expect(boxed).toEqual({ saved: ['after commit'], told: ['after commit'] });
});

test(
  'under kill -9 of producers, relays and consumers, rollbacks and a broker restart, each event has one effect, in order',
  { timeout: 400_000 },
  async () => {
    const broker = await owned(startKafka());
    const keys = keysUpTo(5);
    const counters = `create table counters (k varchar(10) primary key, n int); insert into counters values ${keys.map((key) => `('${key}', 0)`).join()}`;
    const systems = [
      ['postgres', 'poll'],
      ['postgres', 'log'],
      ['mysql', 'log'],
    ] as const;
    const worlds = await Promise.all(
      systems.map(async ([engine, relay]) => {
        const { db, effects, count } = await setUp(engine, counters);
        const { kafka, prefix } = await topics(broker.brokers);
        const common = { url: db.url, schema: db.schema };
        const start = () => ({
          producer: actor({ ...common, role: 'producer', keys }),
          relay: startTailrace(['run'], { name: 'chaos', outbox: { ...common, ...kafka, relay } }),
          consumer: actor({ ...common, role: 'consumer', kafka, group: prefix }),
        });
        const handled = async () => Number(await db.value('select count(*) from effects'));
        const progress = async () => {
          const before = await handled();
          await eventually(async () => (await handled()) > before + 30, { timeout: 150_000 });
        };
        return { db, effects, count, start, progress, processes: start() };
      }),
    );

    await Promise.all(
      worlds.map(async (world) => {
        await world.progress();
        await Promise.all(Object.values(world.processes).map((process) => process.kill()));
        world.processes = world.start();
        await world.progress();
      }),
    );
    await broker.kill();
    await broker.start();
    await Promise.all(
      worlds.map(async ({ db, effects, count, progress, processes }) => {
        await progress();
        await processes.producer.kill();
        await eventually(
          async () => {
            const committed = await db.sql('select k, n from counters');
            expect(await effects()).toEqual(Object.fromEntries(committed.map(({ k, n }) => [k, upTo(Number(n))])));
            expect([await count('outbox'), await count('dead_letters')]).toEqual([0, 0]);
          },
          { timeout: 150_000 },
        );
      }),
    );
  },
);

test('a frozen relay’s share is taken over; when it wakes it may repeat, and the inbox drops that', async () => {
  const { db, box, emit, count, recorder, effects } = await setUp('postgres');
  const { kafka, prefix, published } = await topics();
  const broker = await faultyProxy(`kafka://${kafka.brokers[0]}`);
  broker.stall('responses');
  // A relay turns to the broker only once it has read something to send.
  const hasRead = once(broker.traffic, 'bytes');
  await emit(counted(['k'], 1));
  const zombie = startTailrace(['run'], {
    name: 'zombie',
    outbox: { url: db.url, ...kafka, brokers: [`127.0.0.1:${broker.port}`] },
  });
  await hasRead;
  zombie.freeze();

  await emit(counted(['k'], 1, 2));
  await running(box.relay({ to: kafka }));
  await eventually(async () => (await count('outbox')) === 0);
  broker.heal();
  zombie.thaw();
  await expect.poll(published).toEqual({ k: [1, 2, 1] });
  await emit(counted(['k'], 1, 3));
  await running(recorder(prefix).start(kafka));
  await expect.poll(effects).toEqual({ k: [1, 2, 3] });
});

test('a handler that ends its process is parked after its attempts, and costs the other events nothing', async () => {
  const { db, box, emit, effects } = await setUp('postgres');
  await emit([...counted(['a', 'b'], 2), ...counted(['killer'], 2), ...counted(['a', 'b'], 2, 3)]);
  let deaths = -1;
  let process: ReturnType<typeof actor> | undefined;
  await eventually(async () => {
    if (!process?.running()) {
      deaths++;
      await db.sql('delete from tailrace.leases');
      process = actor({ role: 'consumer', url: db.url, group: 'fragile', fatal: 'killer' });
    }
    expect(await box.deadLetters.list()).toMatchObject([
      { status: 'parked', attempts: 2, holding: 1, event: { key: 'killer' } },
    ]);
    expect(await effects()).toEqual({ a: upTo(4), b: upTo(4) });
  });
  expect(deaths).toBe(3);
});
