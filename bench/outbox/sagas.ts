import { z } from 'zod';
import { command, saga } from '../../dist/outbox/index.js';
import { eventually } from '../../test/support/eventually.ts';
import { arrivalRate } from '../shared/arrival-rate.ts';
import { withCpuSplit } from './cpu-split.ts';
import { application, Order, orderOf, rateOf, type Rig } from './rig.ts';
import { plainInbox } from './transactions.ts';

const TRANSACTIONS = 7;
const KEYS = 1000;
const steps = ['stock', 'payment', 'shipping'].map((name) =>
  command(`${name}.act`, { schema: Order, key: ({ key, n }) => `${key}-${n}`, reply: z.object({ receipt: z.int() }) }),
);
const [Reserve, Charge, Ship] = steps as [(typeof steps)[0], (typeof steps)[0], (typeof steps)[0]];
const checkout = saga('checkout', { input: Order, id: ({ key, n }) => `${key}-${n}` })
  .step('stock', { do: ({ input }) => Reserve(input), timeout: '1h' })
  .step('payment', { do: ({ input }) => Charge(input), timeout: '1h' })
  .step('shipping', { do: ({ input }) => Ship(input), timeout: '1h' });

/** An orchestrator and its participants, with a database each, through Kafka. */
export async function sagas(rig: Rig, batch: number) {
  const { bench } = rig;
  const total = bench.rows(3000);
  const orders = await application(rig);
  const others = await application(
    rig,
    `create table counters as select i as key, 0 as n from generate_series(0, ${KEYS - 1}) i; create unique index on counters (key)`,
  );
  const { to, name } = orders;
  let [started, completed] = [0, 0];
  const participants = others.box.consumer(`${name}.participants`, { batch });
  for (const step of steps) {
    participants.answer(
      step,
      async ({ key }, { tx }) =>
        (await tx.query('update counters set n = n + 1 where key = $1 returning n as receipt', [key])).rows[0],
    );
  }
  const running = await Promise.all([
    orders.box.relay({ to }),
    others.box.relay({ to }),
    participants.start(to),
    orders.box
      .consumer(name, { batch })
      .orchestrate(checkout, { completed: () => completed++ })
      .start(to),
  ]);

  const round = async () => {
    const began = performance.now();
    await rateOf(total, () => orders.box.transaction((tx) => orders.box.start(tx, checkout, orderOf(started++, KEYS))));
    await arrivalRate(() => Promise.resolve(completed), started);
    return total / ((performance.now() - began) / 1000);
  };
  const rounds = async (title: string) => {
    const measure = { name: title, unit: 'sagas/s', target: { atLeast: 0.5, of: 'plain' } };
    for (let run = 0; run < bench.runs; run++) {
      bench.record(measure, 'tailrace', await withCpuSplit(rig, 'sagas', total, round));
      if (bench.engines.includes('plain'))
        bench.record(measure, 'plain', (await plainInbox(rig, KEYS, 3 * total)) / TRANSACTIONS);
    }
  };
  await round();
  const title = `Three-step sagas${batch > 1 ? `, batch: ${batch}` : ''}`;
  await rounds(`${title} (plain: its inbox rate / 7)`);
  const stored = bench.rows(1_000_000);
  if (batch === 1) {
    await Promise.all([
      orders.db.sql(`insert into tailrace.sagas (name, id, status, state)
      select name, i % ${KEYS} || '-old' || i, status, state from (select * from tailrace.sagas limit 1) saga, generate_series(1, ${stored}) i`),
      others.db.sql(
        `insert into tailrace.saga_steps select left(md5(i::text), 22), 'done', '{"receipt":1}' from generate_series(1, ${stored}) i order by 1`,
      ),
    ]);
    // The pools have closed their idle connections meanwhile.
    await round();
    await rounds(`${title}, with ${stored.toLocaleString('en')} finished ones stored`);
  }

  await eventually(async () => (await orders.box.sagas.list()).length === 0);
  const [{ sum }] = await others.db.sql('select sum(n)::int from counters');
  if (sum !== 3 * started || completed !== started)
    throw new Error(`${started} sagas had ${sum} effects, and ${completed} ends.`);
  await Promise.all(running.map((each) => each.stop()));
  await Promise.all([orders.drop(), others.drop()]);
}
