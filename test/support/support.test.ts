import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { sharedKafka } from '../servers/kafka.ts';
import * as support from './index.ts';

const { eventually, faultyProxy, postgresDatabase, postgresSession } = support;

test('a server and its data do not outlive a process that is killed', async () => {
  const launcher = new URL('../../dist/app/demo/throwaway-postgres.js', import.meta.url);
  const owner = support.startNode([
    '--input-type=module',
    '--eval',
    `const { pid, folder, url } = await (await import('${launcher.href}')).startPostgres();
     console.log(JSON.stringify({ pid, folder, url }));
     setInterval(() => {}, 1000);`,
  ]);
  await owner.printed('}');
  const { folder, url } = JSON.parse(owner.output.stdout);
  const session = await postgresSession(url);
  expect(await session.value('show wal_level')).toBe('logical');

  await owner.kill();
  await eventually(() => !existsSync(folder));
  await expect(session.value('select 1')).rejects.toThrow('ECONNREFUSED');
});

test('the proxy cuts, refuses, stalls and abandons connections', async () => {
  const db = await postgresDatabase('create table seen (n int)');
  const proxy = await faultyProxy(db.url);
  const proxied = await postgresSession(proxy.url);
  const backend = await proxied.value('select pg_backend_pid()');

  proxy.stall('responses');
  let answered = false;
  const insert = proxied.sql('insert into seen values (1)').then(() => (answered = true));
  await eventually(async () => (await db.value('select n from seen')) === '1');
  expect(answered).toBe(false);
  proxy.heal();
  await insert;

  proxy.halfOpen();
  await db.sql('select pg_terminate_backend($1, 10000)', [backend]);
  const unanswered = proxied.sql('select 1');
  proxy.refuse();
  await expect(unanswered).rejects.toThrow(/terminated unexpectedly|ECONNRESET/);
  await expect((await postgresSession(proxy.url)).sql('select 1')).rejects.toThrow();
  proxy.heal();
  expect(await proxied.value('select 1')).toBe('1');
});

test('a topic folds to the last value of each key', async () => {
  const { brokers } = await sharedKafka();
  const topic = support.uniqueName();
  const records = ['a=1', 'b=2', 'a=é', 'b='].map((record) => record.split('='));
  await support.writeTopic(brokers, topic, records, ['-H', 'id=7']);
  const read = await support.readTopic(brokers, topic);
  expect(read[0]).toMatchObject({ key: 'a', value: '1', headers: { id: '7' } });
  expect([...support.foldByKey(read)]).toEqual([['a', 'é']]);
});
