import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import pg from 'pg';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { event, fromPg, outbox } from '../../src/outbox/index.ts';
import { cleanUp } from '../support/index.ts';
import { Counted, counted, keysUpTo, setUp } from './fixture.ts';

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

  expect(await box.drain(consumer)).toMatchObject([
    { event: { key: 'k2' }, error: expect.stringContaining('unique constraint') },
    { event: { type: 'error.swallowed' }, error: expect.stringContaining('swallowed') },
  ]);
  const fine = [...keys.filter((key) => key !== 'k2'), 'last'];
  expect(await effects()).toEqual(Object.fromEntries(fine.map((key) => [key, [1]])));
});
