import { TailraceError } from '../../change/error.ts';
import { ensureTopic, offsetsAt, partitionsOf, topicConfig, type WantedTopic } from './admin.ts';
import { BATCH } from './batch-layout.ts';
import { stamp } from './batch-writer.ts';
import { Cluster } from './cluster.ts';
import { check } from './error.ts';
import type { ConnectionOptions, TopicOptions } from './options.ts';
import { groupBy, partitionName } from './partition.ts';
import { ProducerSession, type SessionOptions } from './producer-session.ts';
import { produce, type SealedBatch } from './produce.ts';
import { sealBatch, TopicWriter, type Outflow } from './topic-writer.ts';

export type ProducerOptions = ConnectionOptions & Partial<TopicOptions> & SessionOptions;

const SEQUENCE_RANGE = 2 ** 31;
/** For this long after taking a batch, a broker surely still knows its producer. */
const REMEMBERED_MS = 3600 * 1000;
/** A flush may wait for company if it has the bulk of a backlog, and yet its batches would be small. */
const GATHER = { fromBytes: 256 * 1024, belowBatchBytes: 48 * 1024, flushes: 2, ms: 25 };

interface Parcel extends SealedBatch {
  readonly outflow: Outflow;
}

/**
 * An idempotent producer that never retries. After a failed `flush` or `commit` it is closed, and what it was given may
 * or may not have arrived, though no partition has a hole: open a new one, and go on from what is known to be there.
 */
export class Producer {
  readonly #options: ProducerOptions;
  readonly #cluster: Cluster;
  readonly #session: ProducerSession;
  readonly #writers = new Map<string, Promise<TopicWriter>>();
  readonly #unsent = new Set<Outflow>();
  readonly #written = new Set<Outflow>();
  /** Each of these settles once all calls so far have been put on the wire, or acknowledged. */
  #dispatched: Promise<unknown> = Promise.resolve();
  #acknowledged: Promise<unknown> = Promise.resolve();
  #failure: unknown;
  readonly #gathered: ((flushed: Promise<void>) => void)[] = [];
  #gatherTimer: NodeJS.Timeout | undefined;

  private constructor(options: ProducerOptions) {
    this.#options = options;
    this.#cluster = new Cluster(options);
    this.#session = new ProducerSession(this.#cluster, options);
  }

  static async open(options: ProducerOptions): Promise<Producer> {
    const producer = new Producer(options);
    await producer.#inTurn(() => producer.#session.renew());
    return producer;
  }

  /** Creates a missing topic, with these settings over the producer's own. */
  topic(name: string, settings?: Omit<WantedTopic, 'name'>): Promise<TopicWriter> {
    let writer = this.#writers.get(name);
    if (!writer) {
      this.#writers.set(name, (writer = this.#openTopic({ ...this.#options, ...settings, name })));
      writer.catch(() => this.#writers.delete(name));
    }
    return writer;
  }

  /** Resolves once every in-sync replica has all that was added so far. Calls may overlap, and keep their order. */
  flush(): Promise<void> {
    const flushed = this.#sendUnsent();
    clearTimeout(this.#gatherTimer);
    for (const follow of this.#gathered.splice(0)) follow(flushed);
    return flushed;
  }

  /** Like `flush`, but may wait a moment for the next few calls: a broker spends more on a batch than on its records. */
  flushSoon(): Promise<void> {
    let bytes = 0;
    for (const { open } of this.#unsent) bytes += open?.size ?? 0;
    const isThin = bytes >= GATHER.fromBytes && bytes < GATHER.belowBatchBytes * this.#unsent.size;
    if (!isThin || this.#gathered.length === GATHER.flushes) return this.flush();
    // The callers learn of a failure.
    if (this.#gathered.length === 0) this.#gatherTimer = setTimeout(() => void this.flush().catch(() => {}), GATHER.ms);
    return new Promise((resolve) => this.#gathered.push(resolve));
  }

  async #sendUnsent(): Promise<void> {
    // A request takes one batch for each partition.
    const rounds: Parcel[][] = [];
    for (const outflow of this.#unsent) {
      sealBatch(outflow);
      outflow.sealed.splice(0).forEach((batch, round) => {
        (rounds[round] ??= []).push({ outflow, topic: outflow.topic, partition: outflow.partition, batch });
      });
    }
    this.#unsent.clear();
    const { acknowledged } = await this.#inTurn(async () => {
      if (this.#session.isDue) await this.#renew();
      if (this.#session.transactionalId) await this.#session.enlist(rounds[0]?.map(({ outflow }) => outflow) ?? []);
      for (const round of rounds) {
        // A broker that does not know us takes any sequence number, so it would not notice that a first batch was lost.
        const isKnown = round.every(({ outflow }) => Date.now() - outflow.acknowledgedAt < REMEMBERED_MS);
        this.#dispatch(round);
        if (!isKnown) await this.#acknowledged;
      }
      return { acknowledged: this.#acknowledged };
    });
    await acknowledged;
  }

  /** Flushes, and commits the transaction if there is one. What is added from now on belongs to the next. */
  async commit(): Promise<void> {
    const flushed = this.flush();
    if (!this.#session.transactionalId) return flushed;
    const committed = this.#inTurn(async () => {
      await flushed;
      await this.#session.commit();
      for (const outflow of this.#written) outflow.committed = outflow.offset;
    });
    await Promise.all([flushed, committed]);
  }

  /** Fails what is under way. An open transaction is left to the next producer, or the broker, to abort. */
  close(): void {
    this.#fail(new TailraceError('unavailable', 'The Kafka producer was closed.'));
  }

  async #openTopic(wanted: WantedTopic): Promise<TopicWriter> {
    const topic = await ensureTopic(this.#cluster, wanted);
    // This also waits until a new topic's leaders are ready.
    const ends = await offsetsAt(this.#cluster, partitionsOf(topic), 'end');
    const settings = await topicConfig(this.#cluster, topic.name);
    const outflows = ends.map((end) => ({
      ...end,
      committed: end.offset,
      sequence: 0,
      acknowledgedAt: 0,
      open: undefined,
      sealed: [],
    }));
    return new TopicWriter(topic, settings, outflows, this.#unsent);
  }

  #inTurn<T>(step: () => Promise<T>): Promise<T> {
    const done = this.#dispatched.then(step).catch((error: unknown) => Promise.reject(this.#fail(error)));
    this.#dispatched = done;
    return done;
  }

  async #renew(): Promise<void> {
    await this.#acknowledged;
    await this.#session.renew();
    for (const outflow of this.#written) outflow.sequence = outflow.acknowledgedAt = 0;
  }

  #dispatch(round: readonly Parcel[]): void {
    for (const { outflow, batch } of round) {
      stamp(batch, this.#session, outflow.sequence, this.#session.transactionalId !== null);
      outflow.sequence = (outflow.sequence + batch.readInt32BE(BATCH.count)) % SEQUENCE_RANGE;
      this.#written.add(outflow);
    }
    const byLeader = groupBy(round, ({ outflow }) => outflow.leader);
    const requests = Array.from(byLeader, ([leader, parcels]) => this.#produce(leader, parcels));
    this.#acknowledged = Promise.all([this.#acknowledged, ...requests]).then(
      () => {},
      (error: unknown) => Promise.reject(this.#fail(error)),
    );
    // A flush that fails sooner, for the same reason, never gets to wait for it.
    this.#acknowledged.catch(() => {});
  }

  async #produce(leader: string, parcels: readonly Parcel[]): Promise<void> {
    const { responses } = await this.#cluster.broker(leader).request(produce, this.#session.transactionalId, parcels);
    const answers = new Map(responses.map(({ name, partitionResponses }) => [name, partitionResponses]));
    for (const { outflow, batch } of parcels) {
      const answer = answers.get(outflow.topic)?.find(({ index }) => index === outflow.partition);
      if (answer?.errorCode) check(answer.errorCode, `write to ${partitionName(outflow)}`, answer.errorMessage);
      if (!answer || answer.baseOffset < outflow.offset) {
        const reason = 'it was replaced or cut short, or took new records for repeats';
        throw new TailraceError('unavailable', `Kafka's ${partitionName(outflow)} did not grow: ${reason}.`);
      }
      outflow.offset = Number(answer.baseOffset) + batch.readInt32BE(BATCH.count);
      outflow.acknowledgedAt = Date.now();
    }
  }

  /** Returns the first failure, of which the others are only echoes. */
  #fail(error: unknown): unknown {
    this.#cluster.close();
    return (this.#failure ??= error);
  }
}
