import { offsetsAt, partitionsOf, topicConfig } from '../../clients/kafka/admin.ts';
import type { Cluster } from '../../clients/kafka/cluster.ts';
import { partitionName } from '../../clients/kafka/partition.ts';
import { pause } from '../background.ts';
import type { Dispatcher, Subscription } from '../consume/dispatcher.ts';
import { committedOffsets } from './group-lag.ts';

/** Forgets the ids that the topics can no longer repeat, once the whole group has caught up: a repeat may be waiting. */
export async function pruneWhenCaughtUp(
  { cluster, topics, signal }: { cluster: Cluster; topics: readonly string[]; signal: AbortSignal },
  { consumer, log, inboxRetentionMs }: Subscription,
  dispatcher: Dispatcher,
): Promise<void> {
  const began = performance.now();
  const existing = [...(await cluster.topics(topics)).values()];
  if (existing.length === 0) return;
  let keepMs = 0;
  for (const { name } of existing) {
    const config = await topicConfig(cluster, name);
    const retentionMs = Number(config['retention.ms']);
    // A record can outlive the retention by as long as its segment stays open.
    if (retentionMs >= 0 && config['cleanup.policy']?.includes('delete')) {
      keepMs = Math.max(keepMs, retentionMs + Number(config['segment.ms']));
    } else if (inboxRetentionMs === undefined) return;
    else
      log.warn(
        { consumer },
        `Topic ${name} may keep events for longer than the inbox keeps their ids: do not rewind this group.`,
      );
  }
  // Older than 1970.
  if (keepMs > Date.now()) return;

  const partitions = existing.flatMap(partitionsOf);
  const starts = await offsetsAt(cluster, partitions, 'start');
  const ends = await offsetsAt(cluster, partitions, 'committed end');
  for (let waitMs = 100; !signal.aborted; waitMs = Math.min(2 * waitMs, 30_000)) {
    const committed = await committedOffsets(cluster, consumer, partitions);
    if (ends.every((end, at) => (committed.get(partitionName(end)) ?? starts[at]!.offset) >= end.offset)) {
      return dispatcher.prune(keepMs + performance.now() - began, signal);
    }
    await pause(waitMs, signal);
  }
}
