import { fileURLToPath } from 'node:url';
import { context, propagation, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { event, migrationSql, outbox } from '../../src/outbox/index.ts';
import { cleanUp, eventually, startNode } from '../support/index.ts';
import { connect, Counted, counted, database, ENGINES, keysUpTo, leftOpen, setUp } from './fixture.ts';

describe.each(ENGINES)('%s', (engine) => {
  test('an event that cannot be right is refused before anything is written, and the transaction lives on', async () => {
    const { box, count } = await setUp(engine);
    const Anything = event('any.thing', { schema: z.any(), key: (data) => data.key });
    const good = Counted({ key: 'a', n: 1 });
    await box.transaction(async (tx) => {
      for (const [bad, reason] of [
        [Counted({ key: 'a', n: 'one' as never }), /counter.counted event: n: .*number/],
        [Counted({ key: 'a', n: 1, note: 'x'.repeat(1_000_000) }), /limit is 1000000/],
        [Counted({ key: 'a\0', n: 1 }), /key is not plain text/],
        [Counted({ key: 'k'.repeat(256), n: 1 }), /255 characters/],
        [Counted({ key: 'a', n: 1 }, { id: '7' }), /not a UUID/],
        [Counted({ key: 'a', n: 1 }, { headers: { type: 'x' } }), /header "type"/],
        [Anything({}), /key is undefined/],
        [Anything({ key: 'a', n: NaN }), /n: JSON cannot hold NaN/],
        [Anything({ key: 'a', n: 1n }), /BigInt/],
        [Anything({ key: 'a', tags: new Set([1]) }), /tags: JSON cannot hold Set/],
        [{ key: 'a' } as never, /calling their definition/],
      ] as const) {
        await expect(box.emit(tx, [good, bad])).rejects.toThrow(reason);
      }
      await box.emit(tx, good);
    });
    expect(await count('outbox')).toBe(1);
  });

  test('text, bytes and headers reach the handler exactly', async () => {
    const { box, emit } = await setUp(engine);
    const Blob = event('blob.stored', { key: null, encode: (bytes: Uint8Array) => bytes, decode: (bytes) => bytes });
    const awkward = `it's "?" $1 \\ \\' 😀 é \n \x1f \x1e`;
    const text = { key: awkward, n: 0.1, note: `${awkward} \0 \ud83d` };
    const bytes = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
    const ids = [...(await emit(Counted(text, { headers: { tenant: awkward } }))), ...(await emit(Blob(bytes)))];
    await emit([Counted(text), Blob(bytes), Blob(Buffer.alloc(0))]);

    const seen = { texts: [] as unknown[], blobs: [] as string[], ids: [] as string[] };
    const consumer = box
      .consumer('reader')
      .on(Counted, (data, { id, key, headers }) => [seen.texts.push([data, key, headers]), seen.ids.push(id)])
      .on(Blob, (data, { id }) => [seen.blobs.push(Buffer.from(data).toString('hex')), seen.ids.push(id)]);
    expect(await box.drain(consumer)).toEqual([]);
    expect(seen.texts).toEqual([
      [text, awkward, { tenant: awkward }],
      [text, awkward, {}],
    ]);
    expect(seen.blobs.sort()).toEqual(['', bytes.toString('hex'), bytes.toString('hex')]);
    expect(seen.ids).toEqual(expect.arrayContaining(ids));
  });

  test("a key's events are in commit order even where a writer emits first, or began first", async () => {
    const { box, emit, recorder, effects, db } = await setUp(engine);
    // This one has the oldest transaction id and the earliest now(), and commits last.
    const oldest = await leftOpen(box, (tx) => tx.query(`insert into effects (k, n) values ('other', 0)`));
    const first = await leftOpen(box, (tx) => box.emit(tx, Counted({ key: 'k', n: 1 })));
    const second = emit(Counted({ key: 'k', n: 3 }));
    const waiting =
      engine === 'postgres'
        ? `select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`
        : `select count(*) from information_schema.processlist where db = '${db.schema}'`;
    await eventually(async () => (await db.value(waiting)) === '1');
    await emit(Counted({ key: 'unrelated', n: 1 }));
    await first((tx) => box.emit(tx, Counted({ key: 'k', n: 2 })));
    await second;
    await oldest((tx) => box.emit(tx, Counted({ key: 'k', n: 4 })));
    await box.drain(recorder());
    expect(await effects()).toEqual({ other: [0], k: [1, 2, 3, 4], unrelated: [1] });
  });

  test('calls that name the same keys in opposite orders do not deadlock', async () => {
    const { emit, count } = await setUp(engine);
    const keys = keysUpTo(500);
    await emit(counted(keys, 1));
    await Promise.all([keys, keys.toReversed(), keys, keys.toReversed()].map((order) => emit(counted(order, 1))));
    expect(await count('outbox')).toBe(2500);
  });

  test('one transaction may emit for 100,000 keys, and holds up no other key', async () => {
    const { box, emit, count } = await setUp(engine);
    const commit = await leftOpen(box, (tx) => box.emit(tx, counted(keysUpTo(100_000), 1)));
    await emit(Counted({ key: 'unrelated', n: 1 }));
    await commit();
    expect(await count('outbox')).toBe(100_001);
  });

  test('other languages need only SQL, and their long numbers are not rounded', async () => {
    const { box, db } = await setUp(engine);
    const payload = '{"id": 9007199254740993, "price": 0.10000000000000001, "exact": 1.00000000000000000001}';
    const call = engine === 'postgres' ? 'select' : 'call';
    await db.sql(`begin; ${call} ${db.schema}.emit('order', '7', 'order.placed', '${payload}'); commit`);
    await db.sql(`insert into ${db.schema}.outbox (aggregate_type, aggregate_id, event_type, payload)
      values ('order', '7', 'order.placed', '{"id": 2, "huge": 1e400, "tiny": 1e-400}')`);
    const seen: unknown[] = [];
    await box.drain(
      box.consumer('reader').on(event('order.placed', { schema: z.any(), key: null }), (data) => seen.push(data)),
    );
    expect(seen).toEqual([
      { id: '9007199254740993', price: 0.1, exact: '1.00000000000000000001' },
      { id: 2, huge: '1e400', tiny: '1e-400' },
    ]);
  });

  test('migrate may run in many processes at once, and until it has, the error says so', async () => {
    const db = await database(engine);
    const boxes = [1, 2, 3].map(() => outbox(connect(db.url).adapter, { schema: db.schema }));
    const emit = () => boxes[0]!.transaction((tx) => boxes[0]!.emit(tx, Counted({ key: 'a', n: 1 })));
    await expect(emit()).rejects.toMatchObject({ code: 'setup', remedy: expect.stringContaining('migrate()') });
    await Promise.all(boxes.map((box) => box.migrate()));
    await emit();
    await boxes[0]!.migrate();
    expect(await db.value(`select count(*) from ${db.schema}.outbox`)).toBe('1');
  });
});

test('the printed SQL is all that is needed, and may be applied twice', async () => {
  const db = await database('postgres', migrationSql('postgresql', 'events').repeat(2));
  const box = outbox(connect(db.url).adapter, { schema: 'events' });
  await box.transaction((tx) => box.emit(tx, Counted({ key: 'a', n: 1 })));
  expect(await db.sql('select aggregate_id, payload from events.outbox')).toEqual([
    { aggregate_id: 'a', payload: '{"key":"a","n":1}' },
  ]);
  expect(
    await db.value(
      `select count(*) from pg_proc where prosrc ilike '%notify%' and pronamespace = 'events'::regnamespace`,
    ),
  ).toBe('0');
});

test('two applications on one MySQL server cannot share an outbox by accident', async () => {
  const { db } = await setUp('mysql');
  const other = await database('mysql');
  await expect(outbox(connect(other.url).adapter, { schema: db.schema }).migrate()).rejects.toThrow(
    `belong to the application in database ${db.name}`,
  );
});

test('only what the schema declares is sent, in a form that the schema reads back', async () => {
  const { box, emit, db } = await setUp('postgres');
  const schema = z.object({ id: z.string(), at: z.coerce.date(), plan: z.string().default('free') });
  const SignedUp = event('user.signed-up', { schema, key: ({ id }) => id });
  const Renamed = event('user.renamed', {
    schema: z.object({ user_id: z.string() }).transform((user) => ({ id: user.user_id })),
    key: ({ id }) => id,
  });
  const row = { id: 'u', at: new Date(0), passwordHash: 'secret' };
  await emit([SignedUp(row), Renamed({ user_id: 'u' })]);
  expect(await db.sql('select payload from tailrace.outbox order by seq')).toEqual([
    { payload: '{"id":"u","at":"1970-01-01T00:00:00.000Z","plan":"free"}' },
    { payload: '{"user_id":"u"}' },
  ]);
  const seen: unknown[] = [];
  await box.drain(
    box
      .consumer('reader')
      .on(SignedUp, (data) => seen.push(data))
      .on(Renamed, (data) => seen.push(data)),
  );
  expect(seen).toEqual([{ id: 'u', at: new Date(0), plan: 'free' }, { id: 'u' }]);
});

test('an emit that was not awaited never outlives its transaction, even with a slow validator', async () => {
  const { box, count, db } = await setUp('postgres');
  let validate!: () => void;
  const validated = new Promise<boolean>((resolve) => (validate = () => resolve(true)));
  const Slow = event('slow.thing', {
    schema: v.pipeAsync(
      v.number(),
      v.checkAsync(() => validated),
    ),
    key: () => 'k',
  });
  let forgotten!: Promise<unknown>;
  const rolledBack = box.transaction(async (tx) => {
    await tx.query(`insert into effects (k, n) values ('k', 1)`);
    forgotten = box.emit(tx, Slow(1));
    throw new Error('changed my mind');
  });
  await expect(rolledBack).rejects.toThrow('changed my mind');
  validate();
  await expect(forgotten).rejects.toThrow('needs an open transaction');
  expect(await count('outbox')).toBe(0);

  await box.transaction((tx) => Promise.all([box.emit(tx, Slow(1)), box.emit(tx, Counted({ key: 'k', n: 2 }))]));
  expect(await db.value(`select string_agg(event_type, ' ' order by seq) from tailrace.outbox`)).toBe(
    'slow.thing counter.counted',
  );
});

test('the trace, the correlation and the cause follow an event to the next', async () => {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  propagation.setGlobalPropagator(new W3CTraceContextPropagator());
  cleanUp(() => (context.disable(), propagation.disable()));
  const { box, emit } = await setUp('postgres');
  const span = { traceId: 'ab'.repeat(16), spanId: 'cd'.repeat(8), traceFlags: 1 };
  const [first] = await context.with(trace.setSpanContext(context.active(), span), () =>
    emit(Counted({ key: 'k', n: 1 })),
  );
  const seen: Record<string, string | undefined>[] = [];
  await box.drain(
    box.consumer('chain').on(Counted, async ({ n }, { emit, id, correlationId, headers }) => {
      seen.push({
        id,
        correlationId,
        cause: headers.causation_id,
        trace: trace.getSpanContext(context.active())?.traceId,
      });
      if (n < 3) await emit(Counted({ key: 'k', n: n + 1 }));
    }),
  );
  const common = { correlationId: first, trace: span.traceId };
  expect(seen).toMatchObject([
    { ...common, cause: undefined },
    { ...common, cause: first },
    { ...common, cause: seen[1]!.id },
  ]);
});

test('importing the outbox loads no driver, no Kafka client and no CDC code', async () => {
  const hook = `export const load = (url, context, next) => (process._rawDebug(url), next(url, context));`;
  const program = `import { register } from 'node:module';
    register(${JSON.stringify(`data:text/javascript,${hook}`)});
    await import('tailrace/outbox');`;
  const root = fileURLToPath(new URL('../..', import.meta.url));
  const { stderr, code } = await startNode(['--input-type=module', '--eval', program], { cwd: root }).exited;
  const files = stderr.split('\n').filter((url) => url.startsWith('file:'));
  expect(code).toBe(0);
  expect(files.join()).toContain('dist/outbox/emitter.js');
  expect(files.filter((url) => !/dist\/(change|outbox(?!\/(kafka|relay)))\//.test(url))).toEqual([]);
});
