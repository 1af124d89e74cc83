import type { Change, Transaction } from '../../change/change.ts';
import { messageOf, TailraceError } from '../../change/error.ts';
import type { TopicConfig } from '../../clients/kafka/admin.ts';
import type { Topic } from '../../clients/kafka/cluster.ts';
import type { Fetched } from '../../clients/kafka/partition-reader.ts';
import type { PartitionOffset } from '../../clients/kafka/partition.ts';
import type { KafkaRecord } from '../../clients/kafka/record.ts';
import type { Envelope } from '../../formats/messages/decoder.ts';
import { TOO_NEW, type Feed } from './feed.ts';
import { laneName, type Position } from './position.ts';

/** What a partition holds now. */
export interface Extent {
  readonly start: number;
  readonly end: number;
  readonly config: TopicConfig;
}

const DAYS = 24 * 3600 * 1000;

/** One partition, as far as it has been read. */
export class Lane implements Position, PartitionOffset {
  readonly name: string;
  readonly topic: string;
  readonly topicId: string;
  readonly partition: number;
  readonly feed: Feed;
  offset = 0;
  freshAt: number = Date.now();
  fault: string | undefined;
  /** It waits for its feed's next layout. */
  isHeld = false;
  readonly #isAlone: boolean;
  readonly #skipped: ReadonlySet<number>;
  #end = 0;
  /** Unknown at the start, as the checkpoint may lie just past a hole. */
  #afterLast: number | undefined;
  #transaction: Transaction | undefined;

  constructor(topic: Topic, partition: number, feed: Feed, skip: readonly string[]) {
    this.name = laneName({ topic: topic.name, partition });
    this.topic = topic.name;
    this.topicId = topic.id;
    this.partition = partition;
    this.feed = feed;
    this.#isAlone = topic.leaders.length === 1;
    this.#skipped = new Set(skip.filter((at) => at.startsWith(`${this.name}@`)).map((at) => Number(at.split('@')[1])));
  }

  get version(): number {
    return this.feed.version;
  }

  get isCaughtUp(): boolean {
    return this.offset >= this.#end;
  }

  /** Throws `gap` if records after `saved` may be gone. Offsets that are merely missing say nothing of that. */
  resume(saved: Position | undefined, extent: Extent): void {
    const start = Math.max(extent.start, this.feed.start(this.partition));
    this.#end = extent.end;
    this.offset = saved?.offset ?? start;
    if (!saved) return;
    if (!this.isCaughtUp) this.freshAt = saved.freshAt ?? this.freshAt;
    const { config } = extent;
    const deletesLastMs = Number(config['delete.retention.ms']) + Number(config['min.compaction.lag.ms']);
    const isOverdue = config['cleanup.policy']?.includes('compact') && Date.now() - this.freshAt > deletesLastMs;
    if (saved.topicId !== this.topicId) throw this.#gap('the topic was replaced');
    if (saved.offset < start) throw this.#gap(`it now starts at offset ${start}`);
    if (saved.offset > extent.end) throw this.#gap(`it now ends at offset ${extent.end}`);
    if (isOverdue) throw this.#gap(`it keeps deletes for only ${(deletesLastMs / DAYS).toFixed(1)} days`);
  }

  /** Adds the changes in a stretch, up to a record that holds the lane or stops it. Returns whether it can go on. */
  take({ records, next, end }: Fetched, changes: Change[]): boolean {
    this.#end = end;
    for (const record of records) {
      const followsHole = record.offset !== this.#afterLast;
      try {
        const envelope = this.#skipped.has(record.offset)
          ? undefined
          : this.feed.read(record, this.partition, followsHole);
        if (envelope === TOO_NEW) {
          [this.offset, this.isHeld] = [record.offset, true];
          return false;
        }
        if (envelope && (envelope.op !== 'truncate' || this.#takesTruncate()))
          changes.push(this.#change(envelope, record));
      } catch (error) {
        if (error instanceof TailraceError && error.code !== 'undecodable') throw error;
        this.offset = record.offset;
        this.fault = messageOf(error);
        return false;
      }
      this.#afterLast = record.offset + 1;
    }
    this.offset = next;
    return true;
  }

  /** Only partition 0 has the rows of a keyless table. */
  #takesTruncate(): boolean {
    if (this.#isAlone || this.feed.table!.key.length === 0) return this.partition === 0;
    throw new TailraceError(
      'undecodable',
      'It is a truncate, which has no order across partitions. A compacted topic gets deletes.',
    );
  }

  #change({ op, before, after, time }: Envelope, { offset }: KafkaRecord): Change {
    if (this.#transaction?.time !== time) this.#transaction = { id: this.name, commit: this.name, time };
    return { op, table: this.feed.table!, before, after, transaction: this.#transaction, ordinal: offset, offset };
  }

  #gap(reason: string): TailraceError {
    return new TailraceError('gap', `Changes after ${this.name}@${this.offset} may be gone: ${reason}.`, {
      remedy:
        'Empty the sink and give it a new name, to fill it from the topics as they are. ' +
        'Or set "copy: when_needed" to read them again into what it has, which keeps rows that were deleted meanwhile.',
    });
  }
}
