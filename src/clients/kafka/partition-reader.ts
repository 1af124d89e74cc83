import { TailraceError } from '../../change/error.ts';
import { withLeaders } from './admin.ts';
import type { StoredBatch } from './batch-reader.ts';
import { Cluster } from './cluster.ts';
import { patiently } from './error.ts';
import { fetchBatches, unpack, type FetchOptions } from './fetch.ts';
import type { ConnectionOptions } from './options.ts';
import { groupBy, partitionName, type PartitionOffset, type TopicPartition } from './partition.ts';
import type { KafkaRecord } from './record.ts';

export type ReaderOptions = ConnectionOptions & Pick<FetchOptions, 'uncommitted'>;

/** A stretch of one partition. */
export interface Fetched extends TopicPartition {
  /** Empty if the stretch held only transaction markers, aborted records or what compaction removed. */
  readonly records: readonly KafkaRecord[];
  /** Where to resume after it. */
  readonly next: number;
  /** Where the partition's committed records ended when it was fetched. */
  readonly end: number;
}

interface Feed extends TopicPartition {
  readonly leader: string;
  /** The offset after what `poll` has returned, and after what has been fetched. */
  delivered: number;
  fetched: number;
  end: number;
}

const STRETCH_BYTES = 1 << 20;

/**
 * Reads the committed records of some partitions, a little ahead of its caller. It never moves an offset by itself: one
 * that the partition does not have is a `gap`. After any failure, close it and open another.
 */
export class PartitionReader {
  readonly #cluster: Cluster;
  readonly #options: FetchOptions;
  readonly #feeds = new Map<string, Feed>();
  readonly #fetching = new Set<string>();
  #arrived: { readonly feed: Feed; readonly batches: StoredBatch[] }[] = [];
  #failure: unknown;
  #wake: (() => void) | undefined;

  /** A broker with nothing to send holds a request for `maxWaitMs`, and a partition that is added waits that out. */
  constructor(options: ReaderOptions, maxWaitMs: number = 500) {
    this.#cluster = new Cluster(options);
    this.#options = { ...options, maxWaitMs };
  }

  /** Starts to read these partitions, or moves to other offsets in them. */
  async seek(starts: readonly PartitionOffset[]): Promise<void> {
    const led = await patiently(() => withLeaders(this.#cluster, starts));
    for (const { topic, partition, leader, offset } of led) {
      const feed = { topic, partition, leader, delivered: offset, fetched: offset, end: offset };
      this.#feeds.set(partitionName(feed), feed);
    }
    this.#wake?.();
  }

  /** Stops reading a partition, and forgets what was read ahead. */
  drop(partition: TopicPartition): void {
    this.#feeds.delete(partitionName(partition));
  }

  /** The next stretch, of about a megabyte at most; or nothing, after `maxWaitMs` at most. One call at a time. */
  async poll(): Promise<Fetched | undefined> {
    const ready = this.take();
    if (ready) return ready;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.#wake = resolve;
      if (this.#fetching.size === 0) timer = setTimeout(resolve, this.#options.maxWaitMs);
    });
    clearTimeout(timer);
    return this.take();
  }

  /** Fails a `poll` that is waiting. */
  close(reason: unknown = new TailraceError('unavailable', 'The Kafka reader was closed.')): void {
    this.#failure ??= reason;
    this.#cluster.close();
    this.#wake?.();
  }

  /** The next stretch, if it has already arrived. */
  take(): Fetched | undefined {
    if (this.#failure) throw this.#failure;
    this.#arrived = this.#arrived.filter(({ feed, batches }) => batches.length > 0 && this.#isCurrent(feed));
    this.#fetchAhead();
    if (!this.#arrived[0]) return undefined;
    const { feed, batches } = this.#arrived[0];
    const records: KafkaRecord[] = [];
    let taken = 0;
    for (let size = 0; size < STRETCH_BYTES && taken < batches.length; taken++) {
      size += unpack(
        batches[taken]!,
        { topic: feed.topic, partition: feed.partition, offset: feed.delivered },
        records,
      );
      feed.delivered = Math.max(feed.delivered, batches[taken]!.next);
    }
    batches.splice(0, taken);
    return { topic: feed.topic, partition: feed.partition, records, next: feed.delivered, end: feed.end };
  }

  #isCurrent(feed: Feed): boolean {
    return this.#feeds.get(partitionName(feed)) === feed;
  }

  /** Asks each broker for more while the last of its previous answer is being handled. */
  #fetchAhead(): void {
    const backlogs = groupBy(this.#arrived, ({ feed }) => feed.leader);
    for (const [leader, feeds] of groupBy(this.#feeds.values(), (feed) => feed.leader)) {
      if (this.#fetching.has(leader) || (backlogs.get(leader)?.length ?? 0) > 1) continue;
      this.#fetching.add(leader);
      void this.#fetch(leader, feeds)
        .catch((error: unknown) => (this.#failure ??= error))
        .then(() => {
          this.#fetching.delete(leader);
          this.#wake?.();
        });
    }
  }

  async #fetch(leader: string, feeds: readonly Feed[]): Promise<void> {
    const wanted = feeds.map(({ topic, partition, fetched }) => ({ topic, partition, offset: fetched }));
    const asked = new Set(feeds);
    for (const { name, stableEnd, batches } of await fetchBatches(
      this.#cluster.broker(leader),
      wanted,
      this.#options,
    )) {
      const feed = this.#feeds.get(name);
      if (!feed || !asked.has(feed) || batches.length === 0) continue;
      feed.end = stableEnd;
      feed.fetched = batches.at(-1)!.next;
      this.#arrived.push({ feed, batches });
      // The broker fills its answer in the order asked, so those that were served go to the back.
      this.#feeds.delete(name);
      this.#feeds.set(name, feed);
    }
  }
}

/** The committed records of some partitions, each from `offset` until at least `end`. */
export async function* readRanges(
  options: ReaderOptions,
  ranges: readonly (PartitionOffset & { readonly end: number })[],
): AsyncGenerator<Fetched> {
  const unread = ranges.filter(({ offset, end }) => offset < end);
  const ends = new Map(unread.map((range) => [partitionName(range), range.end]));
  if (ends.size === 0) return;
  const reader = new PartitionReader(options);
  try {
    await reader.seek(unread);
    while (ends.size > 0) {
      const fetched = await reader.poll();
      if (!fetched) continue;
      if (fetched.next >= ends.get(partitionName(fetched))!) {
        ends.delete(partitionName(fetched));
        reader.drop(fetched);
      }
      yield fetched;
    }
  } finally {
    reader.close();
  }
}
