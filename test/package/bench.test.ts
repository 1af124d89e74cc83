import { expect, test } from 'vitest';
import { loadOrders, OrdersChecksum, ordersSchema } from '../../bench/shared/orders.ts';
import { resultTable } from '../../bench/shared/result-table.ts';
import { postgresDatabase } from '../support/index.ts';

test("the benchmarks' checksum notices a lost, repeated or altered row", async () => {
  const db = await postgresDatabase(ordersSchema());
  await loadOrders(db, 3, 1);
  const summed = await OrdersChecksum.of(db);
  // The tests' connection gives every value as text.
  const table = Object.assign(summed, { rows: Number(summed.rows), sum: Number(summed.sum) });
  const [a, b, c] = await db.sql(`
    select *, paid::text, to_char(created_at at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"') as created_at
    from orders`);
  const check = (...rows) => {
    const arrived = new OrdersChecksum();
    for (const row of rows) arrived.add(row);
    arrived.assertEqual(table);
  };

  expect(() => check(c, a, b)).not.toThrow();
  expect(() => check(a, b)).toThrow('2 rows arrived');
  expect(() => check(a, b, b)).toThrow('differ');
  expect(() => check(a, b, { ...c, amount: '0.94' })).toThrow('differ');
});

test('a target is judged by the ratio of medians', () => {
  const judged = (target) => {
    const samples = { ours: [10, 29, 900], theirs: [10] };
    return resultTable([{ measure: { name: 'Rate', unit: 'rows/s', target }, samples }], ['ours', 'theirs'], {
      judge: true,
    });
  };
  expect(judged({ atLeast: 3, of: 'theirs' })).toContain('2.9x, MISSED');
  expect(judged({ atLeast: 2, of: 'theirs' })).toContain('2.9x, met');
  expect(judged({ below: 29 })).toContain('MISSED');
  expect(judged({ atMost: 29 })).toContain('met');
});
