import { expect, test } from 'vitest';
import { topicConfig } from '../../src/clients/kafka/admin.ts';
import { startKafkaCluster } from '../servers/kafka.ts';
import { eventually, owned, startTailrace } from '../support/index.ts';
import { relayed } from './relayed.ts';

test('several processes keep a replica right through rebalances, DDL, a kill, a freeze and a lost broker', async () => {
  const kafka = await owned(startKafkaCluster({ properties: { 'min.insync.replicas': 1 } }));
  const { db, replica, cluster, topic, configWith, startUpstream, arrived } = await relayed(
    'create table items (id int primary key, n int); insert into items select generate_series(1, 200), 0',
    { partitions: 6 },
    kafka.brokers,
  );
  await startUpstream();
  expect(await topicConfig(cluster, topic('items'))).toMatchObject({ 'min.insync.replicas': '2' });

  let isWriting = true;
  const writer = (async () => {
    for (let turn = 1; isWriting; turn++) {
      await db.sql(`update items set n = ${turn} where id % 10 = ${turn % 10};
        update items set id = 1000 + ${turn} where id = (select min(id) from items); select pg_sleep(0.02)`);
    }
  })();
  /** Resolves once every partition has been delivered as far as it is written now. */
  const movesOn = async () => {
    const turn = await db.value('select max(n) from items');
    await eventually(async () => Number(await replica.value('select min(n) from items')) > Number(turn));
  };
  const join = async () => {
    const member = startTailrace(['run'], configWith());
    await member.printed('Streaming');
    return member;
  };

  const [killed, frozen, survivor] = await Promise.all([join(), join(), join()]);
  await movesOn();
  await db.sql('alter table items add note text default $$added$$');
  await movesOn();
  frozen.freeze();
  await killed.kill();
  await db.sql('alter table items rename note to remark');
  await movesOn();
  frozen.thaw();
  await kafka.nodes[2]!.stop();
  await movesOn();
  isWriting = false;
  await writer;
  await eventually(() => arrived());
  expect([frozen.running(), survivor.running()]).toEqual([true, true]);
});
