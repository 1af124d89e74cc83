// A producer or a consumer as a process of its own, for tests that kill it: actor.js JSON
import { createPool } from 'mysql2/promise';
import pg from 'pg';
import { z } from 'zod';
import { event, fromMysql2, fromPg, outbox } from '../../dist/outbox/index.js';

const { role, url, schema, kafka, group, keys, fatal, dieAt, dualWrite } = JSON.parse(process.argv[2]);
const isPostgres = url.startsWith('postgres');
const box = outbox(isPostgres ? fromPg(new pg.Pool({ connectionString: url })) : fromMysql2(createPool(url)), {
  schema,
});
const Counted = event('counter.counted', {
  schema: z.object({ key: z.string(), n: z.number() }),
  key: ({ key }) => key,
});
const die = () => process.kill(process.pid, 'SIGKILL');

const roles = {
  /** Bumps counters for ever, and rolls a fifth of the bumps back. */
  async producer() {
    for (let turn = 0; ; turn++) {
      const key = keys[Math.floor(Math.random() * keys.length)];
      const rollback = new Error('rolled back');
      const bump = box.transaction(async (tx) => {
        await tx.query(`update counters set n = n + 1 where k = '${key}'`);
        const result = await tx.query(`select n from counters where k = '${key}'`);
        const [{ n }] = isPostgres ? result.rows : result[0];
        await box.emit(tx, Counted({ key, n: turn % 5 === 0 ? -n : n }));
        if (turn % 5 === 0) throw rollback;
      });
      await bump.catch((error) => error === rollback || Promise.reject(error));
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
  },

  async consumer() {
    const consumer = box
      .consumer(group, { attempts: fatal ? 2 : 10, backoff: 10 })
      .on(Counted, async ({ key, n }, { tx }) => {
        await tx.query(`insert into effects (k, n) values ('${key}', ${n})`);
        if (key === fatal) die();
      });
    await (kafka ? consumer.start(kafka) : box.relay({ to: [consumer] }));
  },

  /** Saves one order and tells of it, and dies at the worst moment. */
  async shop() {
    const order = { key: dieAt, n: 1 };
    const { Producer } = await import('../../dist/clients/kafka/producer.js');
    const topic = kafka.topic.replace('{aggregate_type}', 'counter');
    const send = async () => {
      const producer = await Producer.open(kafka);
      (await producer.topic(topic)).add({ key: order.key, value: JSON.stringify(order) });
      await producer.flush();
    };
    await box.transaction(async (tx) => {
      await tx.query(`insert into effects (k, n) values ('${order.key}', 1)`);
      if (!dualWrite) await box.emit(tx, Counted(order));
      else if (dieAt === 'before commit') await send();
      if (dieAt === 'before commit') die();
    });
    if (dieAt === 'after commit') die();
    if (dualWrite) await send();
  },
};
await roles[role]();
