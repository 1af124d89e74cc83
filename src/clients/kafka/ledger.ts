import { TailraceError } from '../../change/error.ts';
import { limit } from '../../change/limit.ts';
import { forgets, offsetsAt, type TopicConfig } from './admin.ts';
import type { Cluster } from './cluster.ts';
import { patiently } from './error.ts';
import { fetchBatches, unpack } from './fetch.ts';
import type { Producer } from './producer.ts';
import type { KafkaRecord } from './record.ts';
import type { TopicWriter } from './topic-writer.ts';

/** Keeps what a ledger's records say. */
export interface LedgerView {
  /** The topic is gone, or was replaced. */
  clear(): void;
  apply(record: KafkaRecord): void;
}

/** Small segments let compaction keep it short, and quick to read from its start. */
const CONFIG: TopicConfig = {
  'cleanup.policy': 'compact',
  'segment.bytes': String(32 << 20),
  'segment.ms': String(3600 * 1000),
  'max.message.bytes': String(16 << 20),
};
/** A commit's markers take a moment. A transaction that stays open for longer has lost its producer. */
const COMMIT_WAIT_MS = 2000;

/** The first partition of a compacted topic in which Tailrace keeps state of its own. */
export class Ledger {
  readonly topic: string;
  /** The offset after what the view has been given. */
  position = 0;
  readonly #cluster: Cluster;
  readonly #view: LedgerView;
  readonly #inTurn = limit(1);
  #topicId: string | undefined;

  constructor(cluster: Cluster, topic: string, view: LedgerView) {
    this.#cluster = cluster;
    this.topic = topic;
    this.#view = view;
  }

  /** Creates the topic if it is missing. Records must name partition 0. */
  async writer(producer: Producer): Promise<TopicWriter> {
    const writer = await producer.topic(this.topic, { config: CONFIG, partitions: 1 });
    if (writer.config['cleanup.policy'] && forgets(writer.config)) {
      throw new TailraceError('setup', `Topic ${this.topic} drops old records, and Tailrace keeps its state there.`, {
        remedy: 'Set its cleanup.policy to compact.',
      });
    }
    return writer;
  }

  /** Gives the view all that was committed since the last call. It creates nothing. */
  catchUp(): Promise<void> {
    return this.#inTurn(() => patiently(() => this.#readOn()));
  }

  async #readOn(): Promise<void> {
    const place = { topic: this.topic, partition: 0 };
    const topic = (await this.#cluster.topics([this.topic])).get(this.topic);
    if (topic?.id !== this.#topicId) {
      this.position = topic ? (await offsetsAt(this.#cluster, [place], 'start'))[0]!.offset : 0;
      this.#topicId = topic?.id;
      this.#view.clear();
    }
    if (!topic) return;
    const leader = topic.leaders[0];
    if (!leader) throw new TailraceError('unavailable', `Kafka's topic ${this.topic} has no leader.`);
    for (let goal: number | undefined; goal === undefined || this.position < goal;) {
      const from = { ...place, offset: this.position };
      const [answer] = await fetchBatches(this.#cluster.broker(leader), [from], {
        maxWaitMs: goal ? COMMIT_WAIT_MS : 0,
      });
      const records: KafkaRecord[] = [];
      for (const batch of answer!.batches) unpack(batch, from, records);
      for (const record of records) this.#view.apply(record);
      this.position = answer!.batches.at(-1)?.next ?? this.position;
      if (goal && answer!.batches.length === 0) return;
      goal ??= answer!.end;
    }
  }
}
