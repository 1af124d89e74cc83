import { Admin } from '@platformatic/kafka';
import { checkOrder, type Arrival } from '../check/order.ts';
import { asRow, compareRows, parseJson } from '../check/rows.ts';
import { PARTITIONS, topicReader, type Message } from '../check/topic-reader.ts';
import type { Fault } from '../fault.ts';
import { KEYED_TABLES } from '../schema.ts';
import type { Row } from '../sql.ts';
import type { Stage, Target } from '../stage.ts';
import type { Brokers } from './brokers.ts';

/** A Kafka sink. Its topics must hold every change in order and, folded by key, equal the tables. */
export function topics(stage: Stage, kafka: Brokers, name: string, delivery: string, deletable: boolean): Target {
  const open = (table: string, replaced: boolean) => {
    const topic = `${name}.${stage.source.schema}.${table}`;
    return { topic, replaced, read: topicReader(kafka.direct, topic), folded: new Map<string, Row>() };
  };
  const tables = new Map<string, ReturnType<typeof open>>();
  const topicOf = (table: string) => tables.get(table) ?? tables.set(table, open(table, false)).get(table)!;

  const empty: Fault = {
    name: 'emptied sink: topic',
    weight: 2,
    needs: [kafka.up],
    copies: true,
    async inject(random, struck) {
      const table = random.pick(KEYED_TABLES);
      const { topic } = topicOf(table);
      const admin = new Admin({ clientId: 'chaos', bootstrapBrokers: kafka.direct });
      if ((await admin.listTopics()).includes(topic)) {
        await admin.deleteTopics({ topics: [topic] });
        tables.set(table, open(table, true));
        struck();
      }
      await admin.close();
    },
  };

  const options = { brokers: kafka.brokers, topic_prefix: name, partitions: PARTITIONS, delivery };
  return {
    sinks: { [name]: { type: 'kafka', ...options, tables: KEYED_TABLES } },
    faults: deletable ? [empty] : [],
    async check({ rows, versions }) {
      const findings = [];
      for (const table of KEYED_TABLES) {
        const state = topicOf(table);
        const messages = await state.read();
        const arrivals = messages.filter(({ payload }) => payload !== null).map(arrivalOf);
        for (const { key, payload } of messages) {
          const after = payload && parseJson(payload).after;
          if (after) state.folded.set(key, asRow(after));
          else state.folded.delete(key);
        }
        const excusedUpTo = state.replaced ? Infinity : stage.excusedUpTo(name);
        state.replaced = false;
        findings.push(
          ...checkOrder(state.topic, versions[table], arrivals, { replays: delivery === 'at-least-once', excusedUpTo }),
          ...compareRows(`${state.topic}, folded`, rows[table]!, [...state.folded.values()]),
        );
      }
      return findings;
    },
  };
}

function arrivalOf({ key, payload, headers }: Message): Arrival {
  const { after, source } = parseJson(payload!);
  return {
    id: String(JSON.parse(key).id),
    row: after ? asRow(after) : undefined,
    // Copied rows, and the deletes of a sweep, come from no transaction.
    isState: !(source.txId ?? source.gtid),
    reread: JSON.parse(headers['tailrace.reread'] ?? '[]'),
    unsent: JSON.parse(headers['tailrace.unsent'] ?? '[]'),
  };
}
