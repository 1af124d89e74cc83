import { uniqueName } from '../../test/support/unique-name.ts';
import { eventually } from '../../test/support/eventually.ts';
import type { Bench } from '../shared/bench.ts';
import type { BenchKafka } from '../shared/kafka.ts';
import { OrdersChecksum, type Shape } from '../shared/orders.ts';
import type { BenchDatabase, BenchPostgres } from '../shared/postgres.ts';
import { type Engine, type Job, topicOf } from './engines.ts';

/** What every scenario runs on. */
export interface Rig {
  bench: Bench;
  postgres: BenchPostgres;
  kafka: BenchKafka;
  engines: Engine[];
}

export const jobName = (scenario: string) => uniqueName(scenario.replaceAll('-', '_'));

/** A slot is released a moment after its reader leaves. */
export const dropDatabase = (db: BenchDatabase) => eventually(() => db.drop());

/** Debezium's default wraps each key and value with its schema. */
export function payloadOf(json: string) {
  const label = ',"payload":';
  return JSON.parse(json.startsWith('{"schema":') ? json.slice(json.indexOf(label) + label.length, -1) : json);
}

/** Throws unless the job's topic holds each row of the table once, under its key, with every value right. */
export async function checkTopic(kafka: BenchKafka, job: Job, table: OrdersChecksum, shape?: Shape) {
  const arrived = new OrdersChecksum(shape);
  await kafka.scan(topicOf(job), (key, value) => {
    const { op, after } = payloadOf(value);
    if (op !== (job.copy ? 'r' : 'c') || payloadOf(key).id !== after.id) throw new Error(`Unexpected: ${key} ${value}`);
    arrived.add(after);
  });
  arrived.assertEqual(table);
}
