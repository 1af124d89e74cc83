import { Cluster } from '../../src/clients/kafka/cluster.ts';
import type { Api } from '../../src/clients/kafka/protocol.ts';
import { array, int16, int32, int64, nullableArray, boolean, string, struct } from '../../src/clients/kafka/wire.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { cleanUp, eventually, foldByKey, readTopic, writeTopic } from '../support/index.ts';
import type { ContractTarget } from '../sinks/contract.ts';

// What an operator does to topics. Kafka's own tools would take seconds to start for each.
const results = array(struct({ name: string, error: int16 }));
const api = <Q, A>(key: number, version: number, request: Api<Q, A>['request'], response: Api<Q, A>['response']) => ({
  name: String(key),
  key,
  version,
  flexible: false,
  request,
  response,
});
const deleteTopics = api(
  20,
  1,
  struct({ names: array(string), timeoutMs: int32 }),
  struct({ throttle: int32, results }),
);
const createPartitions = api(
  37,
  1,
  struct({
    topics: array(struct({ name: string, count: int32, assignments: nullableArray(int32) })),
    timeoutMs: int32,
    validateOnly: boolean,
  }),
  struct({ throttle: int32 }),
);
const deleteRecords = api(
  21,
  1,
  struct({
    topics: array(struct({ name: string, partitions: array(struct({ partition: int32, offset: int64 })) })),
    timeoutMs: int32,
  }),
  struct({ throttle: int32 }),
);

export function operatorOf(brokers: string[]) {
  const cluster = new Cluster({ brokers });
  cleanUp(() => cluster.close());
  const find = async (name: string) => (await cluster.topics([name])).get(name);
  return {
    cluster,
    async deleteTopic(name: string) {
      const id = (await find(name))?.id;
      await cluster.ask(deleteTopics, { names: [name], timeoutMs: 30_000 });
      await eventually(async () => (await find(name))?.id !== id);
    },
    async growTopic(name: string, count: number) {
      const topics = [{ name, count, assignments: null }];
      await cluster.ask(createPartitions, { topics, timeoutMs: 30_000, validateOnly: false });
      await eventually(async () => (await find(name))?.leaders.length === count);
    },
    /** Drops all that a partition holds now, as retention would. */
    expire: (name: string, partition = 0) =>
      cluster.ask(deleteRecords, { topics: [{ name, partitions: [{ partition, offset: -1 }] }], timeoutMs: 30_000 }),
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
