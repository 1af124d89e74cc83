import { TailraceError } from '../../change/error.ts';
import type { Cluster, Topic } from './cluster.ts';
import { check, KafkaError, means, patiently } from './error.ts';
import { ConfigResourceTypes, createTopicsV7, describeConfigsV4, listOffsetsV7, offsetFetchV8 } from './library.ts';
import type { TopicOptions } from './options.ts';
import {
  groupBy,
  nest,
  partitionName,
  type GroupOffset,
  type PartitionOffset,
  type TopicPartition,
} from './partition.ts';

export type TopicConfig = Readonly<Record<string, string>>;

export const MIN_IN_SYNC = 'min.insync.replicas';

const BROKER_DEFAULT = -1;
const CONSUMER = -1;
const EDGES = {
  start: { timestamp: -2n, isolation: 0 },
  end: { timestamp: -1n, isolation: 0 },
  'committed end': { timestamp: -1n, isolation: 1 },
};

/** A topic as it should be if it is new. */
export interface WantedTopic extends Partial<TopicOptions> {
  readonly name: string;
  readonly config?: TopicConfig | undefined;
}

/** Creates the topic if it is missing and `create_topics` allows it. */
export async function ensureTopic(cluster: Cluster, wanted: WantedTopic): Promise<Topic> {
  const { name, config = {} } = wanted;
  const found = (await cluster.topics([name])).get(name);
  if (found) return found;
  if (wanted.create_topics === false) {
    const settings = Object.entries(config).map(([key, value]) => ` --config ${key}=${value}`);
    throw new TailraceError('setup', `Topic ${name} does not exist, and create_topics is false.`, {
      remedy: `Create it: kafka-topics.sh --bootstrap-server BROKER --create --topic ${name}${settings.join('')}`,
    });
  }
  const [outcome] = await createTopics(cluster, [wanted]);
  const { errorCode, errorMessage } = outcome!;
  if (!means(errorCode, 'TOPIC_ALREADY_EXISTS')) check(errorCode, `create topic ${name}`, errorMessage);
  return patiently(() => describeTopic(cluster, name));
}

/** One request for many takes hardly longer than for one. Returns how each went. */
export async function createTopics(
  cluster: Cluster,
  topics: readonly WantedTopic[],
): Promise<{ errorCode: number; errorMessage: string | null | undefined }[]> {
  const wanted = topics.map(({ name, partitions, replication_factor, config = {} }) => ({
    name,
    numPartitions: partitions ?? BROKER_DEFAULT,
    replicationFactor: replication_factor ?? BROKER_DEFAULT,
    assignments: [],
    configs: Object.entries(config).map(([key, value]) => ({ name: key, value })),
  }));
  for (const trial of (await cluster.controller().request(createTopicsV7.api, wanted, 30_000, true)).topics) {
    // With Kafka's default of 1, a leader that is left alone acknowledges what only it has.
    const isLax = trial.configs.some((setting) => setting.name === MIN_IN_SYNC && setting.value === '1');
    const { configs } = wanted.find(({ name }) => name === trial.name)!;
    if (isLax && trial.replicationFactor >= 3 && !configs.some(({ name }) => name === MIN_IN_SYNC))
      configs.push({ name: MIN_IN_SYNC, value: '2' });
  }
  return (await cluster.controller().request(createTopicsV7.api, wanted, 30_000, false)).topics;
}

export async function describeTopic(cluster: Cluster, name: string): Promise<Topic> {
  const topic = (await cluster.topics([name])).get(name);
  if (!topic) throw new KafkaError('UNKNOWN_TOPIC_OR_PARTITION', `find topic ${name}`);
  return topic;
}

/** Empty if this user may not read it. */
export function topicConfig(cluster: Cluster, name: string): Promise<TopicConfig> {
  return patiently(async () => {
    const resource = { resourceType: ConfigResourceTypes.TOPIC, resourceName: name, configurationKeys: null };
    const { errorCode, configs } = (await cluster.ask(describeConfigsV4.api, [resource], false, false)).results[0]!;
    if (!means(errorCode, 'TOPIC_AUTHORIZATION_FAILED')) check(errorCode, `read the config of topic ${name}`);
    return Object.fromEntries(configs.map((setting) => [setting.name, setting.value ?? '']));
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
    throw new KafkaError(
      topic ? 'LEADER_NOT_AVAILABLE' : 'UNKNOWN_TOPIC_OR_PARTITION',
      `find the leader of ${partitionName(wanted)}`,
    );
  });
}

/** Where these partitions start or end, in the same order. `committed end` stops short of open transactions. */
export function offsetsAt(
  cluster: Cluster,
  partitions: readonly TopicPartition[],
  edge: keyof typeof EDGES,
): Promise<(PartitionOffset & { readonly leader: string })[]> {
  return patiently(async () => {
    const led = await withLeaders(cluster, partitions);
    const offsets = new Map<string, number>();
    for (const [leader, wanted] of groupBy(led, (partition) => partition.leader)) {
      const { timestamp, isolation } = EDGES[edge];
      const asked = nest(wanted, ({ partition }) => ({ partitionIndex: partition, currentLeaderEpoch: -1, timestamp }));
      const { topics } = await cluster.broker(leader).request(listOffsetsV7.api, CONSUMER, isolation, asked);
      for (const { name: topic, partitions: answers } of topics) {
        for (const { partitionIndex: partition, errorCode, offset } of answers) {
          check(errorCode, `find the ${edge} of ${partitionName({ topic, partition })}`);
          offsets.set(partitionName({ topic, partition }), Number(offset));
        }
      }
    }
    return led.map((partition) => ({ ...partition, offset: offsets.get(partitionName(partition))! }));
  });
}

/** A consumer group's offsets, for those of the partitions that have one. */
export function groupOffsets(
  cluster: Cluster,
  group: string,
  partitions: readonly TopicPartition[],
): Promise<GroupOffset[]> {
  const topics = nest(partitions, ({ partition }) => partition).map(({ name, partitions: partitionIndexes }) => ({
    name,
    partitionIndexes,
  }));
  return patiently(async () => {
    const coordinator = cluster.broker(await cluster.coordinator('group', group));
    const [answer] = (
      await coordinator.request(offsetFetchV8.api, [{ groupId: group, memberEpoch: -1, topics }], false)
    ).groups;
    const found = answer!.topics.flatMap(({ name, partitions: all }) => all.map((entry) => ({ ...entry, name })));
    for (const { errorCode } of [answer!, ...found]) check(errorCode, `read the offsets of group ${group}`);
    return found
      .map((entry) => ({
        topic: entry.name,
        partition: entry.partitionIndex,
        offset: Number(entry.committedOffset),
        note: entry.metadata || undefined,
      }))
      .filter(({ offset }) => offset >= 0);
  });
}
