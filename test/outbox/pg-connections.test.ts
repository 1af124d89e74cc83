import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { command, event, fromPg, outbox, saga } from '../../src/outbox/index.ts';
import { cleanUp } from '../support/index.ts';
import { Counted, counted, keysUpTo, running, setUp, type Tx } from './fixture.ts';

const Swallowing = event('error.swallowed', { schema: z.int(), key: null });

function poolOf(connectionString: string, settings: object = {}) {
  const pool = new pg.Pool({ connectionString, ...settings }).on('error', () => {});
  cleanUp(() => pool.end());
  return pool;
}

test('a server that ends a connection in the packet that made it ready does not end the process', async () => {
  const { db } = await setUp('postgres');
  const ready = Buffer.from('Z\0\0\0\x05I');
  const fields = 'SFATAL\0C57P01\0Mterminating connection due to administrator command\0\0';
  const lastWords = Buffer.concat([Buffer.from([0x45, 0, 0, 0, 4 + fields.length]), Buffer.from(fields)]);
  const { hostname, port } = new URL(db.url);
  let endings = 1;
  const proxy = createServer((client) => {
    const server = connect(Number(port), hostname);
    for (const socket of [client, server]) socket.on('error', () => {});
    client.pipe(server).on('data', (bytes: Buffer) => {
      if (bytes.subarray(-ready.length).equals(ready) && endings-- > 0) client.end(Buffer.concat([bytes, lastWords]));
      else client.write(bytes);
    });
    server.on('close', () => client.end());
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  cleanUp(() => void proxy.close());
  const host = `127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const box = outbox(fromPg(poolOf(Object.assign(new URL(db.url), { host }).href)));

  await expect(box.transaction(() => Promise.resolve())).rejects.toThrow('connection error');
  expect(await box.once('hooks', 'x', () => {})).toBe(true);
});

test.each([false, true])('events flow on a connection that is reset between uses (pipeline: %s)', async (pipeline) => {
  const { db, recorder, effects } = await setUp('postgres');
  const pool = poolOf(db.url, { max: 1, pipeline });
  const box = outbox(fromPg(pool));
  let n = 0;
  for (const reset of ['discard all', 'deallocate all', 'select 1']) {
    for (const _ of [1, 2, 3]) await box.transaction((tx) => box.emit(tx, Counted({ key: 'k', n: ++n })));
    const prepared = await pool.query(`select from pg_prepared_statements where statement like '%write_one%'`);
    expect(prepared.rowCount).toBe(pipeline ? 0 : 1);
    await pool.query(reset);
  }
  await box.transaction((tx) => box.emit(tx, counted(['k'], 1, 10)));
  expect(await box.drain(recorder('recorder', { attempts: 1 }, undefined, box as never))).toEqual([]);
  expect(await effects()).toEqual({ k: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10] });
});

test('transactions that share a round trip do not share a failure', async () => {
  const { box, db, emit, recorder, effects } = await setUp(
    'postgres',
    'create table taken (n int unique deferrable initially deferred); insert into taken values (1)',
  );
  // The inbox turns this id away three times.
  const id = '0b0e9c1e-55a7-4b36-9d3c-7f1c2f0d8a11';
  await db.sql(`create sequence tries; create function refuse() returns trigger language plpgsql as $$ begin
      if new.event_id = '${id}' and nextval('tries') <= 3 then raise serialization_failure; end if; return new; end $$;
    create trigger refuse before insert on tailrace.inbox for each row execute function refuse()`);
  const keys = keysUpTo(12);
  await emit([...counted(keys.slice(0, 8), 1), Counted({ key: 'k8', n: 1 }, { id }), ...counted(keys.slice(9), 1)]);
  const consumer = recorder('recorder', { concurrency: 1, attempts: 1 }, async ({ key }, tx) => {
    if (key === 'k2') await tx.query('insert into taken values (1)');
  }).on(Swallowing, (_, { tx }) => tx.query('select 1 / 0').catch(() => {}));
  await emit([Swallowing(1), Counted({ key: 'last', n: 1 })]);

  // Different keys are parked in any order.
  const letters = (await box.drain(consumer)).sort((a, b) => a.event.type.localeCompare(b.event.type));
  expect(letters).toMatchObject([
    { event: { key: 'k2' }, error: expect.stringContaining('unique constraint') },
    { event: { type: 'error.swallowed' }, error: expect.stringContaining('swallowed') },
  ]);
  const fine = [...keys.filter((key) => key !== 'k2'), 'last'];
  expect(await effects()).toEqual(Object.fromEntries(fine.map((key) => [key, [1]])));
});

test.each(['listener', 'wrapper'])('a pool whose %s resets sessions does so after each event', async (kind) => {
  const { db, emit, recorder } = await setUp('postgres');
  const pool = poolOf(db.url, { max: 1 });
  const reset = (client: pg.PoolClient) => client.query(`set app.tenant = ''`);
  if (kind === 'listener') pool.on('acquire', (client) => void reset(client));
  const wrapper = {
    query: (text: string, values: unknown[]) => pool.query(text, values),
    connect: () => pool.connect().then((client) => reset(client).then(() => client)),
  };
  const found: string[] = [];
  const handle = async ({ key }: { key: string }, tx: Tx) => {
    found.push(((await tx.query('show app.tenant')) as pg.QueryResult).rows[0]['app.tenant']);
    await tx.query(`set app.tenant = '${key}'`);
  };
  await emit(counted(keysUpTo(6), 1));
  const box = outbox(fromPg(kind === 'listener' ? pool : (wrapper as never)));
  expect(await box.drain(recorder('recorder', { concurrency: 1 }, handle, box as never))).toEqual([]);
  expect(found).toEqual(['', '', '', '', '', '']);
});

test('wrappers of a pool, its queries and the adapter see whole transactions', async () => {
  const { db, count } = await setUp('postgres');
  // Copies a query to add a comment, as OpenTelemetry's instrumentation does.
  class Commenting extends pg.Client {
    override query(query: any, ...rest: any[]): any {
      const copies = typeof query.text === 'string' && !('name' in query);
      return super.query(copies ? { ...query, text: `${query.text} /* traced */` } : query, ...(rest as []));
    }
  }
  const pool = poolOf(db.url, { Client: Commenting });
  const connect = pool.connect.bind(pool);
  const query = (text: string, values: unknown[]) => pool.query(text, values);
  const plain = fromPg<pg.PoolClient>({ query, connect: async (...call: []) => await connect(...call) });
  const ids: unknown[] = [];
  const box = outbox<pg.PoolClient>({
    ...plain,
    transaction: (work) =>
      plain.transaction(async (tx) => {
        const idOf = async () => (await tx.query('select pg_current_xact_id()::text as id')).rows[0].id;
        const [before, result, after] = [await idOf(), await work(tx), await idOf()];
        ids.push(before === after ? 'same' : 'split');
        return result;
      }),
  });
  const Greet = command('mail.greet', { schema: z.string(), key: null });
  const greeting = saga('greeting', { input: z.string(), id: (name) => name }).step('greet', {
    do: ({ input }) => Greet(input),
  });
  await box.transaction((tx) => box.start(tx, greeting, 'Ann'));
  const consumer = box.consumer('mail').answer(Greet, () => {});
  expect(await box.drain(consumer.orchestrate(greeting))).toEqual([]);
  expect(await count(`sagas where status = 'completed'`)).toBe(1);
  expect(new Set(ids)).toEqual(new Set(['same']));
});

test('an event that has committed is not reported as failed because the answer was lost', async () => {
  const { db, emit, recorder, effects, logged, box: plain } = await setUp('postgres');
  const adapter = fromPg(poolOf(db.url));
  const handled = new Set<unknown>();
  const note = (_: object, message: string) => void logged.push(message);
  const transaction: typeof adapter.transaction = async (work) => {
    let used: unknown;
    const result = await adapter.transaction((tx) => work((used = tx) as never));
    if (handled.delete(used)) throw new Error('Query read timeout');
    return result;
  };
  const box = outbox({ ...adapter, transaction }, { log: { info() {}, warn: note, error: note } });
  let failures = 1;
  const handle = ({ key }: { key: string }, tx: Tx) => {
    if (key === 'retried' && failures-- > 0) throw new Error('Not yet.');
    handled.add(tx);
  };
  await emit(counted(['first', 'retried'], 1));
  const consumer = recorder('recorder', { concurrency: 1, backoff: 0 }, handle, box as never);
  const relay = await running(plain.relay({ to: [consumer] }));
  await expect.poll(effects).toEqual({ first: [1], retried: [1] });
  await relay.stop();
  expect(logged).toEqual([expect.stringContaining('Not yet.')]);
});

test("an emit that outlives its transaction does not write in the connection's next one", async () => {
  const { db, emit, count } = await setUp('postgres');
  const box = outbox(fromPg(poolOf(db.url, { max: 1 })));
  const slowly = z.int().refine(() => sleep(30, true));
  const Slow = event('ghost.seen', { schema: slowly, key: null });
  let emitting: Promise<unknown> | undefined;
  const fail = (tx: pg.PoolClient) =>
    Promise.all([(emitting = box.emit(tx, Slow(1))), Promise.reject(new Error('No.'))]);
  for (const failing of [() => box.transaction(fail), () => box.once('hooks', 'x', fail)]) {
    await expect(failing()).rejects.toThrow('No.');
    await box.transaction(() => expect(emitting).rejects.toThrow('needs an open transaction'));
    expect(await count('outbox')).toBe(0);
  }

  await emit(counted(['a', 'b'], 1));
  let kept: ((events: never) => Promise<unknown>) | undefined;
  const consumer = box.consumer('keeper', { concurrency: 1, attempts: 1 }).on(Counted, async (_, context) => {
    await kept?.(Slow(1) as never);
    kept = context.emit;
  });
  expect(await box.drain(consumer)).toMatchObject([{ error: expect.stringContaining('needs an open transaction') }]);
});
