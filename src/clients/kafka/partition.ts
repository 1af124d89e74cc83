export interface TopicPartition {
  readonly topic: string;
  readonly partition: number;
}

export interface PartitionOffset extends TopicPartition {
  readonly offset: number;
}

export interface GroupOffset extends PartitionOffset {
  /** Any short text that the group keeps with it. */
  readonly note?: string | undefined;
}

/** As Kafka's own tools write it. */
export function partitionName({ topic, partition }: TopicPartition): string {
  return `${topic}-${partition}`;
}

export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Requests list partitions under their topics. */
export function nest<T extends TopicPartition, U>(
  items: Iterable<T>,
  entry: (item: T) => U,
): { name: string; partitions: U[] }[] {
  return Array.from(
    groupBy(items, ({ topic }) => topic),
    ([name, all]) => ({ name, partitions: all.map(entry) }),
  );
}
