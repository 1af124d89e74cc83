import type { BenchKafka } from './kafka.ts';
import type { OrdersChecksum } from './orders.ts';

/** Debezium's default wraps each key and value with its schema. */
export function payloadOf(json: string) {
  const label = ',"payload":';
  return JSON.parse(json.startsWith('{"schema":') ? json.slice(json.indexOf(label) + label.length, -1) : json);
}

/** Throws unless the topic holds each row of the table once, under its key, with every value right. */
export async function checkTopic(kafka: BenchKafka, topic: string, table: OrdersChecksum, copied = false) {
  const arrived = table.emptied();
  await kafka.scan(topic, (key, value) => {
    const { op, after } = payloadOf(value);
    if (op !== (copied ? 'r' : 'c') || payloadOf(key).id !== after.id) throw new Error(`Unexpected: ${key} ${value}`);
    arrived.add(after);
  });
  arrived.assertEqual(table);
}
