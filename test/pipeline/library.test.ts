import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, expectTypeOf, test } from 'vitest';
import { changes, tailrace, type CheckpointStore } from '../../src/index.ts';
import { feed } from '../postgres/feed.ts';
import { cleanUp, eventually, postgresDatabase, temporaryFolder, uniqueName } from '../support/index.ts';

const ORDERS = 'create table orders (id bigint primary key, amount numeric(12, 2))';
type Shop = { 'public.orders': { id: bigint; amount: string } };

test('a change is acknowledged only after the body of the loop is done with it', async () => {
  const db = await postgresDatabase(`${ORDERS}; insert into orders values (9007199254740993, 1.1)`);
  const options = { name: uniqueName('loop'), source: { url: db.url }, checkpoint: temporaryFolder(), once: true };
  const collect = async () => {
    const rows = [];
    for await (const change of changes<Shop>(options)) {
      if (change.op === 'insert') expectTypeOf(change.after.id).toBeBigInt();
      rows.push([change.op, change.after]);
    }
    return rows;
  };
  expect(await collect()).toEqual([['read', { id: 9007199254740993n, amount: '1.10' }]]);

  await db.sql('insert into orders values (2, 2)');
  const throwing = async () => {
    for await (const _ of changes(options)) throw new Error('half done');
  };
  await expect(throwing()).rejects.toThrow('half done');
  for await (const _ of changes(options)) break;
  expect(await collect()).toEqual([['insert', { id: 2n, amount: '2.00' }]]);
  expect(await collect()).toEqual([]);
});

test('a loop ends at its signal, and fails with what stops its flow', async () => {
  const db = await postgresDatabase(`${ORDERS}; insert into orders values (1)`);
  const options = { name: uniqueName('loop'), source: { url: db.url }, checkpoint: temporaryFolder() };
  const stopping = new AbortController();
  for await (const _ of changes({ ...options, signal: stopping.signal })) stopping.abort();
  await expect(changes({ ...options, source: { url: db.url, tables: ['nope'] } }).next()).rejects.toThrow(
    /nope does not exist/,
  );
});

test('a sink may keep its checkpoint in a store of its own', async () => {
  const db = await postgresDatabase(`${ORDERS}; insert into orders values (1)`);
  const records = new Map<string, string>();
  const checkpoint: CheckpointStore = {
    read: async (prefix) => new Map([...records].filter(([name]) => name.startsWith(prefix))),
    write: async (changed) =>
      Object.entries(changed).forEach(([name, text]) => (text ? records.set(name, text) : records.delete(name))),
  };
  const flow = feed(db.url, { sink: { checkpoint } });
  expect([await flow.once(), await flow.once()].map(({ length }) => length)).toEqual([1, 0]);
  expect(readdirSync(flow.checkpoint)).toEqual([]);
});

test('a checkpoint from a later release is refused, not misread', async () => {
  const db = await postgresDatabase(ORDERS);
  const flow = feed(db.url);
  await flow.once();
  writeFileSync(join(flow.checkpoint, flow.name, 'out', 'lane%2Flog'), '{"format":2}');
  await expect(flow.once()).rejects.toThrow(/format 2, which this release does not know/);
});

test('a sink that stops does not stop the others, and says how much WAL it keeps', async () => {
  const db = await postgresDatabase(ORDERS);
  const [checkpoint, errors, seen] = [temporaryFolder(), [] as string[], [] as unknown[]];
  const app = tailrace(
    {
      name: uniqueName('two'),
      source: { url: db.url },
      sinks: {
        good: { type: 'custom', checkpoint, write: (batch) => void seen.push(...batch) },
        bad: { type: 'custom', checkpoint, write: () => Promise.reject(new Error('no room')) },
      },
    },
    { log: { info() {}, warn() {}, error: (_, message) => void errors.push(message) } },
  );
  const stopping = new AbortController();
  const running = app.run({ signal: stopping.signal });
  cleanUp(() => (stopping.abort(), running));
  await app.wait();
  await db.sql('insert into orders values (1)');
  await eventually(() => expect(errors).toEqual([expect.stringMatching(/no room\n.*keeps .* of WAL for bad/)]));
  await db.sql('insert into orders values (2)');
  await app.wait('good');
  expect(seen).toHaveLength(2);
  await expect(app.wait('bad')).rejects.toThrow(/Nobody is running sink bad.*no room/);
});

test('wait fails if nobody runs the sink, and --once is content when somebody else does', async () => {
  const db = await postgresDatabase(ORDERS);
  const flow = feed(db.url);
  await flow.once();
  await expect(flow.open().wait()).rejects.toThrow(/Nobody is running/);
  await flow.start();
  await db.sql('insert into orders values (1)');
  expect(await flow.once()).toHaveLength(1);
});
