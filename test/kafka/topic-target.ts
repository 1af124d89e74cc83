import { createPartitionsV3, deleteRecordsV2, deleteTopicsV6 } from '@platformatic/kafka';
import { Cluster } from '../../src/clients/kafka/cluster.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { cleanUp, eventually, foldByKey, readTopic, writeTopic } from '../support/index.ts';
import type { ContractTarget } from '../sinks/contract.ts';

/** What an operator does to topics. Kafka's own tools would take seconds to start for each. */
export function operatorOf(brokers: string[]) {
  const cluster = new Cluster({ brokers });
  cleanUp(() => cluster.close());
  const find = async (name: string) => (await cluster.topics([name])).get(name);
  return {
    cluster,
    deleteTopic: async (name: string) => {
      const id = (await find(name))?.id;
      await cluster.ask(deleteTopicsV6.api, [{ name }], 30_000);
      await eventually(async () => (await find(name))?.id !== id);
    },
    growTopic: async (name: string, count: number) => {
      const topics = [{ name, count, assignments: null }];
      await cluster.ask(createPartitionsV3.api, topics, 30_000, false);
      await eventually(async () => (await find(name))?.leaders.length === count);
    },
    /** Drops all that a partition holds now, as retention would. */
    expire: (name: string, partition = 0) =>
      cluster.ask(deleteRecordsV2.api, [{ name, partitions: [{ partitionIndex: partition, offset: -1n }] }], 30_000),
  };
}

/** The rows that a topic holds, folded by key. */
export async function rowsOf(
  brokers: string[],
  topic: string,
  kcatArgs?: string[],
): Promise<Record<string, unknown>[]> {
  return [...foldByKey(await readTopic(brokers, topic, kcatArgs)).values()].flatMap(
    (value) => JSON.parse(value).after ?? [],
  );
}

export const topicTarget =
  (options: object = {}) =>
  async ({ name, schema }: { name: string; schema: string }): Promise<ContractTarget> => {
    const { brokers } = await sharedKafka();
    const topic = `${name}.${schema}.items`;
    const operator = operatorOf(brokers);
    const write = (id: number, value: string) => writeTopic(brokers, topic, [[JSON.stringify({ id }), value]]);
    return {
      sink: { type: 'kafka', brokers, partitions: 3, ...options },
      rows: async () => ((await operator.cluster.topics([topic])).size > 0 ? rowsOf(brokers, topic) : []),
      put: (item) => write(item.id, JSON.stringify({ before: null, after: item, op: 'c' })),
      remove: (id) => write(id, ''),
      drop: () => operator.deleteTopic(topic),
    };
  };
