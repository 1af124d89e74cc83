// Drives the cache sink through the sink contract itself, for what a source cannot be made to do on cue.
import { createClient, createCluster } from '@redis/client';
import { Redis } from 'ioredis';
import { beforeAll, describe, expect, test } from 'vitest';
import { copyTransaction, stateChange } from '../../src/change/change.ts';
import { silentLogger } from '../../src/change/logger.ts';
import { Row } from '../../src/change/row.ts';
import { select } from '../../src/change/selection.ts';
import type { Table } from '../../src/change/table.ts';
import { examine } from '../../src/sinks/redis/doctor.ts';
import { options } from '../../src/sinks/redis/options.ts';
import { type CacheClient, readThrough } from '../../src/sinks/redis/read-through.ts';
import { sharedRedis, startRedis, startRedisCluster } from '../servers/redis.ts';
import { cleanUp, eventually, owned, uniqueName } from '../support/index.ts';
import { bareSink, column, items, state } from './contract-fencing.ts';

const whole: Table = { ...items, oldRow: 'whole' };
const truncate = (table = items) => stateChange('truncate', table, undefined, copyTransaction(), 0);

async function cache(url: string, templates: string[], table = items) {
  const sink = await bareSink(uniqueName('shop'), { type: 'redis', url, keys: { items: templates } });
  const claim = async (lane = 'log') => {
    const claimed = await sink.claim([lane]);
    cleanUp(() => claimed.release());
    return Object.assign(claimed, { target: await claimed.prepare(table, undefined) });
  };
  return { store: sink.store, claim };
}

describe.each(['a server', 'a cluster'])('on %s', (kind) => {
  let url: string;
  let redis: CacheClient & { set(key: string, value: string): Promise<unknown> };
  beforeAll(async () => {
    ({ url } = kind === 'a server' ? await sharedRedis() : await owned(startRedisCluster()));
    const client = kind === 'a server' ? createClient({ url }) : createCluster({ rootNodes: [{ url }] });
    await client.connect();
    cleanUp(() => client.destroy());
    redis = client;
  });
  const fill = (keys: string[]) => Promise.all(keys.map((key) => redis.set(key, 'cached')));
  const left = async (keys: string[]) =>
    (await Promise.all(keys.map(async (key) => ((await redis.get(key)) ? [key] : [])))).flat();

  test('deletes the keys of the old row and of the new', async () => {
    const p = uniqueName();
    const table = { ...whole, columns: [...whole.columns, column('sold', { kind: 'boolean' }, 'boolean')] };
    const { claim } = await cache(url, [`${p}:{{{id}}}`, `${p}:{title}:{sold}`, `${p}:all`], table);
    const gone = [`${p}:{1}`, `${p}:{2}`, `${p}:é *:true`, `${p}:b:false`, `${p}:all`, `${p}:{3}`];
    const kept = [`${p}:{4}`, `${p}:b:true`, `${p}:null:true`];
    await fill([...gone, ...kept]);
    const update = {
      ...state('read', ['2', 'b', 'f'], table),
      op: 'update' as const,
      before: Row.of(['1', 'é *', 't']),
    };
    await (await claim()).write([update, state('delete', ['3', null, 't'], table)]);
    expect(await left([...gone, ...kept])).toEqual(kept);
  });

  test("a truncate clears the template's keys, and no others", async () => {
    const p = uniqueName();
    const { claim } = await cache(url, [`${p}:item:{id}`, `${p}[a]*?\\:{title}.json`], whole);
    const gone = Array.from({ length: 2500 }, (_, id) => `${p}:item:${id - 1}`).concat(`${p}[a]*?\\:x\ny.json`);
    const kept = [`${p}:item:7:reviews`, `${p}:item:featured`, `${p}axy:x.json`, `${p}[a]*?\\:x_json`];
    await fill([...gone, ...kept]);
    await (await claim()).write([truncate(whole)]);
    expect(await left([...gone, ...kept])).toEqual(kept);
  });

  test('a displaced claim cannot save, and other lanes go on', async () => {
    const { claim, store } = await cache(url, [`${uniqueName()}:{id}`]);
    const [older, beside] = [await claim('0'), await claim('1')];
    await store.write({ request: 'x', 'table/a': '' });
    await (await claim('0')).save({ 'lane/0': 'new "é"\n😀', request: null });
    await beside.save({ 'lane/1': 'beside' });
    await expect(older.save({ 'lane/0': 'old' })).rejects.toMatchObject({ code: 'fenced' });
    expect(Object.fromEntries(await store.read('lane/'))).toEqual({ 'lane/0': 'new "é"\n😀', 'lane/1': 'beside' });
    expect((await store.read('')).size).toBe(3);
  });

  test('readThrough does not store what it loaded before an invalidation', async () => {
    const p = uniqueName();
    const claim = await (await cache(url, [`${p}:{id}`])).claim();
    const clients = [redis];
    const ioredis = kind === 'a server' ? new Redis(url) : new Redis.Cluster([url]);
    cleanUp(() => ioredis.disconnect());
    for (const [id, client] of [...clients, ioredis].entries()) {
      const read = (load: () => Promise<string | null>) => readThrough(client, `${p}:${id}`, load);
      const overtaken = async () => {
        await claim.write([state('read', [`${id}`, 'new'])]);
        // A later reader takes a lease of its own, which the first must not use.
        expect(await read(async () => null)).toBe(null);
        return 'old';
      };
      expect(await read(overtaken)).toBe('old');
      expect(await read(async () => 'new')).toBe('new');
      expect(await read(async () => 'not asked for')).toBe('new');
    }
  });
});

test('a template that takes another column is a new target, so its keys are cleared', async () => {
  const { url } = await sharedRedis();
  const identity = async (template: string) => (await (await cache(url, [template], whole)).claim()).target.identity;
  expect(await identity('t:{id}')).toBe(await identity('t:{id}'));
  expect(await identity('t:{id}')).not.toBe(await identity('t:{title}'));
});

test('a template that cannot be filled is refused, with the fix', async () => {
  const { url } = await sharedRedis();
  const refusal = async (template: string) => (await cache(url, [template])).claim();
  await expect(refusal('t:{title}')).rejects.toMatchObject({
    remedy: expect.stringContaining('ALTER TABLE "public"."items" REPLICA IDENTITY FULL;'),
  });
  await expect(refusal('t:{name}')).rejects.toMatchObject({
    code: 'config',
    remedy: expect.stringContaining('id, title'),
  });
  for (const template of ['t:{id', 't:{}', '{id}']) {
    expect(options.safeParse({ type: 'redis', url, keys: { items: [template] } }).success).toBe(false);
  }
});

test('a restart changes the identity, and a flush ends the claim; a full cache is still invalidated', async () => {
  const server = await owned(startRedis());
  const { claim, store } = await cache(server.url, ['{title}:out'], whole);
  const first = await claim();
  await store.read('');
  await server.restart();
  await expect(first.write([state('read', ['1', 'a'], whole)])).rejects.toMatchObject({ code: 'unavailable' });
  await expect(store.read('')).rejects.toMatchObject({ code: 'unavailable' });
  const second = await eventually(claim);
  expect(second.target.identity).not.toBe(first.target.identity);
  await server.cli('flushall');
  await expect(second.save({ position: '1' })).rejects.toMatchObject({ code: 'fenced' });

  await server.cli('set', 'a:out', 'cached');
  await server.cli('config', 'set', 'maxmemory', '1');
  const third = await claim();
  // The checkpoint's own key fits this template.
  await third.write([truncate(whole)]);
  await third.save({ position: '2' });
  expect((await server.cli('keys', '*')).trim()).toMatch(/^tailrace:checkpoint:\w+:out$/);
});

test('logs in with a password, and keeps a wrong one out of the error', async () => {
  const { port } = await owned(startRedis({ settings: { requirepass: 'p@ss/word' } }));
  const logIn = async (password: string) =>
    (await cache(`redis://:${password}@127.0.0.1:${port}/2`, ['a:{id}'])).claim();
  await (await logIn(encodeURIComponent('p@ss/word'))).save({ position: '1' });
  const error = await logIn('wrongsecret').catch((thrown: Error) => thrown);
  expect(error).toMatchObject({ code: 'setup', message: expect.not.stringContaining('wrongsecret') });
});

test('logs in to every node of a cluster with the ACL that doctor gives, and ends the claim when one of them is lost', async () => {
  const { nodes } = await owned(startRedisCluster());
  for (const node of nodes) await node.cli('config', 'set', 'requirepass', 'secret');
  const setUser = (...rules: string[]) =>
    Promise.all(nodes.map((node) => node.cli('--no-auth-warning', '-a', 'secret', 'acl', 'setuser', 'app', ...rules)));
  await setUser('on', '>hunter2', '+info', '~tailrace:*');
  const url = `redis://app:hunter2@127.0.0.1:${nodes[0].port}`;
  const context = { name: 'shop', sinkName: 'out', selection: select('public'), log: silentLogger };
  const { value: finding } = await examine({ type: 'redis', url, keys: { items: ['a:{id}'] } }, context).next();
  await setUser(...finding!.remedy!.split('ACL SETUSER app ')[1]!.split(' '));
  await (await cache(`redis://:secret@127.0.0.1:${nodes[0].port}`, ['a:{id}'])).claim();
  const claim = await (await cache(url, ['a:{id}'])).claim();
  const changes = Array.from({ length: 50 }, (_, id) => state('read', [`${id}`, 'a']));
  await claim.write(changes);
  await nodes[2].kill();
  await expect(claim.write(changes)).rejects.toMatchObject({ code: 'unavailable' });
});
