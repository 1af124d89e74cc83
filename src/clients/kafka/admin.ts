import { TailraceError } from '../../change/error.ts';
import type { Cluster, Topic } from './cluster.ts';
import { check, KafkaError, means, patiently } from './error.ts';
import type { TopicOptions } from './options.ts';
import { flatten, groupBy, nest, partitionName, type PartitionOffset, type TopicPartition } from './partition.ts';
import { createTopics, describeConfigs, listOffsets } from './protocol.ts';

export type TopicConfig = Readonly<Record<string, string>>;

export const MIN_IN_SYNC = 'min.insync.replicas';

const BROKER_DEFAULT = -1;
const TOPIC_RESOURCE = 2;
const UNKNOWN_TOPIC = 3;
const NO_LEADER = 5;
const TIMES = { start: -2, end: -1, 'committed end': -1 };

/** Creates the topic if it is missing and the options allow it. `config` counts only for a new one. */
export async function ensureTopic(
  cluster: Cluster,
  name: string,
  options: Partial<TopicOptions>,
  config: TopicConfig = {},
): Promise<Topic> {
  const found = (await cluster.topics([name])).get(name);
  if (found) return found;
  const configs = Object.entries(config).map(([key, value]) => ({ name: key, value }));
  if (options.create_topics === false) {
    const settings = configs.map((setting) => ` --config ${setting.name}=${setting.value}`).join('');
    throw new TailraceError('setup', `Topic ${name} does not exist, and create_topics is false.`, {
      remedy: `Create it: kafka-topics.sh --bootstrap-server BROKER --create --topic ${name}${settings}`,
    });
  }
  const partitions = options.partitions ?? BROKER_DEFAULT;
  const replicas = options.replication_factor ?? BROKER_DEFAULT;
  const request = { topics: [{ name, partitions, replicas, assignments: [], configs }], timeoutMs: 30_000 };
  const [trial] = (await cluster.controller().request(createTopics, { ...request, validateOnly: true })).topics;
  // With Kafka's default of 1, a leader that is left alone acknowledges what only it has.
  const isLax = trial!.configs.some((setting) => setting.name === MIN_IN_SYNC && setting.value === '1');
  if (isLax && trial!.replicas >= 3 && !config[MIN_IN_SYNC]) configs.push({ name: MIN_IN_SYNC, value: '2' });
  const [outcome] = (await cluster.controller().request(createTopics, { ...request, validateOnly: false })).topics;
  const { error, message } = outcome!;
  if (!means(error, 'TOPIC_ALREADY_EXISTS')) check(error, `create topic ${name}`, message);
  return patiently(() => describeTopic(cluster, name));
}

export async function describeTopic(cluster: Cluster, name: string): Promise<Topic> {
  const topic = (await cluster.topics([name])).get(name);
  if (!topic) throw new KafkaError(UNKNOWN_TOPIC, `find topic ${name}`);
  return topic;
}

/** Empty if this user may not read it. */
export function topicConfig(cluster: Cluster, name: string): Promise<TopicConfig> {
  return patiently(async () => {
    const request = { resources: [{ type: TOPIC_RESOURCE, name, keys: null }], withSynonyms: false };
    const { error, message, configs } = (await cluster.ask(describeConfigs, request)).resources[0]!;
    if (!means(error, 'TOPIC_AUTHORIZATION_FAILED')) check(error, `read the config of topic ${name}`, message);
    return Object.fromEntries(configs.map((setting) => [setting.name, setting.value]));
  });
}

/** Whether the topic drops records by age or size. */
export function forgets(config: TopicConfig): boolean {
  const keepsAll = config['retention.ms'] === '-1' && config['retention.bytes'] === '-1';
  return config['cleanup.policy'] !== 'compact' && !keepsAll;
}

export function partitionsOf({ name, leaders }: Topic): TopicPartition[] {
  return leaders.map((_, partition) => ({ topic: name, partition }));
}

/** The same partitions in the same order, each with its leader's address. */
export async function withLeaders<T extends TopicPartition>(
  cluster: Cluster,
  partitions: readonly T[],
): Promise<(T & { readonly leader: string })[]> {
  const topics = await cluster.topics([...new Set(partitions.map(({ topic }) => topic))]);
  return partitions.map((wanted) => {
    const topic = topics.get(wanted.topic);
    const leader = topic?.leaders[wanted.partition];
    if (leader) return { ...wanted, leader };
    throw new KafkaError(topic ? NO_LEADER : UNKNOWN_TOPIC, `find the leader of ${partitionName(wanted)}`);
  });
}

/** Where these partitions start or end, in the same order. `committed end` stops short of open transactions. */
export function offsetsAt(
  cluster: Cluster,
  partitions: readonly TopicPartition[],
  edge: keyof typeof TIMES,
): Promise<(PartitionOffset & { readonly leader: string })[]> {
  return patiently(async () => {
    const led = await withLeaders(cluster, partitions);
    const offsets = new Map<string, number>();
    for (const [leader, wanted] of groupBy(led, (partition) => partition.leader)) {
      const { topics } = await cluster.broker(leader).request(listOffsets, {
        replica: -1,
        committedOnly: edge === 'committed end',
        topics: nest(wanted, ({ partition }) => ({ partition, time: TIMES[edge] })),
      });
      for (const answer of flatten(topics)) {
        check(answer.error, `find the ${edge} of ${partitionName(answer)}`);
        offsets.set(partitionName(answer), answer.offset);
      }
    }
    return led.map((partition) => ({ ...partition, offset: offsets.get(partitionName(partition))! }));
  });
}
