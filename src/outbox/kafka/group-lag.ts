import { groupOffsets, offsetsAt, partitionsOf } from '../../clients/kafka/admin.ts';
import { Cluster } from '../../clients/kafka/cluster.ts';
import { KafkaError } from '../../clients/kafka/error.ts';
import { listGroupsV4 } from '../../clients/kafka/library.ts';
import { partitionName, type TopicPartition } from '../../clients/kafka/partition.ts';
import { topicPattern, type GroupLag, type KafkaOptions } from './options.ts';

/** By partition name. Empty if this user may not see the group. */
export async function committedOffsets(
  cluster: Cluster,
  group: string,
  partitions: readonly TopicPartition[],
): Promise<Map<string, number>> {
  const offsets = await groupOffsets(cluster, group, partitions).catch((error: unknown) => {
    if (error instanceof KafkaError && error.refusal === 'GROUP_AUTHORIZATION_FAILED') return [];
    throw error;
  });
  return new Map(offsets.map((kept) => [partitionName(kept), kept.offset]));
}

/** The lag of every group, Tailrace's or not, that has read one of the outbox's topics. */
export async function groupLags(options: KafkaOptions, only?: readonly string[]): Promise<GroupLag[]> {
  const cluster = new Cluster(options);
  const isOurs = topicPattern(options);
  try {
    const all = [...(await cluster.topics()).values()];
    const partitions = all.filter(({ name }) => isOurs.test(name)).flatMap(partitionsOf);
    if (partitions.length === 0) return [];
    // A broker that coordinates groups leads a partition of the offsets topic.
    const brokers = new Set(all.flatMap(({ leaders }) => leaders.filter((leader) => leader !== undefined)));
    const listed = only
      ? []
      : await Promise.all([...brokers].map((broker) => cluster.broker(broker).request(listGroupsV4.api, [], [])));
    const groups = only ?? listed.flatMap((answer) => answer.groups.map(({ groupId }) => groupId)).sort();
    const offsets = await Promise.all(groups.map((group) => committedOffsets(cluster, group, partitions)));
    const starts = await offsetsAt(cluster, partitions, 'start');
    const ends = await offsetsAt(cluster, partitions, 'committed end');

    return groups.flatMap((group, index) => {
      const committed = offsets[index]!;
      const read = new Set(
        partitions.filter((partition) => committed.has(partitionName(partition))).map(({ topic }) => topic),
      );
      return [...read].map((topic) => {
        const lags = ends.map((end, at) =>
          end.topic === topic ? end.offset - (committed.get(partitionName(end)) ?? starts[at]!.offset) : 0,
        );
        return { group, topic, lag: lags.reduce((sum, lag) => sum + Math.max(0, lag), 0) };
      });
    });
  } finally {
    cluster.close();
  }
}
