import { expect, test } from 'vitest';
import { createSource } from '../../src/sources/mysql/index.ts';
import { cleanUp, eventually, faultyProxy } from '../support/index.ts';
import { FLAVOURS, onBothServers } from './flavours.ts';
import { contextOf, follow } from './follow.ts';

const TABLE = 'create table t (id int primary key, v mediumtext)';

onBothServers(({ database }) => {
  test('one reader holds the lock until it stops, and a stop ends its wait for changes', async () => {
    const db = await database(TABLE);
    const reader = await follow(db.url);
    expect(await reader.source.isLocked()).toBe(true);
    await expect(follow(db.url)).rejects.toMatchObject({ code: 'busy' });
    await follow(db.url, { temporary: true });
    const waiting = (async () => {
      for (;;) await reader.next();
    })();
    await Promise.all([reader.stop(), expect(waiting).rejects.toThrow()]);
    await follow(db.url);
  });

  test('a consumer that rests holds the server back, and loses nothing', async () => {
    const db = await database(TABLE);
    const reader = await follow(db.url);
    for (let id = 0; id < 24; id++) await db.sql(`insert into t values (${id}, repeat('x', 1000000))`);
    const blocked = `select count(*) from information_schema.processlist
      where db = database() and command like 'Binlog Dump%' and state in ('Sending to client', 'Writing to net')`;
    await eventually(async () => (await db.value(blocked)) === '1');
    expect((await reader.drain()).changes.map(({ after }) => after!.text(1)!.length)).toEqual(Array(24).fill(1e6));
  });
});

// Both servers at once, since each takes a quarter of a minute.
test('over a half-open connection the reader gives up, and the server frees its lock', async () => {
  const halfOpen = FLAVOURS.map(async ({ database }) => {
    const db = await database(TABLE);
    const proxy = await faultyProxy(db.url);
    const reader = await follow(proxy.url);
    await reader.drain();
    proxy.halfOpen();
    await db.sql(`insert into t values (1, 'a')`);
    const reading = async () => {
      for (;;) await reader.next();
    };
    await expect(reading()).rejects.toMatchObject({ code: 'unavailable' });

    const standby = createSource({ url: db.url }, contextOf(db.url));
    cleanUp(() => standby.close());
    await eventually(async () => !(await standby.isLocked()));
    expect((await (await follow(db.url, { from: reader.checkpoint() })).drain()).lines).toEqual(['insert t 1,a']);
  });
  await Promise.all(halfOpen);
});
