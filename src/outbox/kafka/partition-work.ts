import { hasCode, TailraceError } from '../../change/error.ts';
import { offsetsAt } from '../../clients/kafka/admin.ts';
import type { Cluster } from '../../clients/kafka/cluster.ts';
import type { Assignment } from '../../clients/kafka/group-member.ts';
import { PartitionReader, type Fetched } from '../../clients/kafka/partition-reader.ts';
import { partitionName, type PartitionOffset } from '../../clients/kafka/partition.ts';
import type { KafkaRecord } from '../../clients/kafka/record.ts';
import { linkedTo } from '../background.ts';
import type { Dispatcher } from '../consume/dispatcher.ts';
import type { Message } from '../message.ts';
import type { KafkaOptions } from './options.ts';

/** An offset moves on by this many records at most. */
const STEP = 250;
/** How far reading may run ahead of the handlers. */
const AHEAD = { records: 10_000, bytes: 32_000_000 };
const COMMIT_MS = 100;

export interface Consuming {
  readonly options: KafkaOptions;
  readonly cluster: Cluster;
  readonly dispatcher: Dispatcher;
  /** The aggregate type of an event in a topic. */
  readonly aggregateOf: (topic: string, type: string) => string;
  /** The partitions from which this process has handled something. */
  readonly begun: Set<string>;
}

/** One try at an assignment. Events run as they come, and only the unbroken prefix of finished offsets is committed. */
export class PartitionWork {
  readonly #consuming: Consuming;
  readonly #assignment: Assignment;
  readonly #lane: AbortController;
  /** By partition: when more may be delivered, and when all so far is finished. */
  readonly #chains = new Map<string, { gate: Promise<void>; prefix: Promise<void> }>();
  readonly #underWay = new Set<Promise<void>>();
  readonly #finished = new Map<string, PartitionOffset>();
  readonly #ahead = { records: 0, bytes: 0 };
  /** The partitions in which an event was left unfinished. */
  readonly #broken = new Set<string>();
  #committing: Promise<void> = Promise.resolve();
  #commitTimer: NodeJS.Timeout | undefined;
  #onRoom: (() => void) | undefined;

  constructor(consuming: Consuming, assignment: Assignment, signal: AbortSignal) {
    this.#consuming = consuming;
    this.#assignment = assignment;
    this.#lane = linkedTo(signal);
  }

  /** Rejects with whatever ends it, once nothing is under way. */
  async run(): Promise<void> {
    const { signal } = this.#lane;
    const reader = new PartitionReader(this.#consuming.options);
    signal.addEventListener('abort', () => {
      reader.close();
      this.#onRoom?.();
    });
    try {
      await reader.seek(await this.#starts());
      while (!signal.aborted) {
        const fetched = await reader.poll();
        if (fetched) this.#take(fetched);
        while (!signal.aborted && (this.#ahead.records > AHEAD.records || this.#ahead.bytes > AHEAD.bytes)) {
          await new Promise<void>((resolve) => (this.#onRoom = resolve));
        }
      }
    } catch (error) {
      this.#lane.abort(hasCode(error, 'gap') ? gap(error) : error);
    }
    reader.close();
    await Promise.all(this.#underWay);
    await Promise.all([...this.#chains.values()].map(({ prefix }) => prefix));
    await this.#commit();
    signal.throwIfAborted();
  }

  async #starts(): Promise<PartitionOffset[]> {
    const committed = new Map((await this.#assignment.committed()).map((kept) => [partitionName(kept), kept]));
    const starts = await offsetsAt(this.#consuming.cluster, this.#assignment.partitions, 'start');
    return starts.map((start) => committed.get(partitionName(start)) ?? start);
  }

  #take({ topic, partition, records, next }: Fetched): void {
    for (let at = 0; at === 0 || at < records.length; at += STEP) {
      const messages = records.slice(at, at + STEP).map((record) => this.#messageOf(record, topic, partition));
      this.#deliver(messages, { topic, partition, offset: records[at + STEP]?.offset ?? next });
    }
  }

  #deliver(messages: readonly Message[], end: PartitionOffset): void {
    const { dispatcher, begun } = this.#consuming;
    const lane = this.#lane;
    const name = partitionName(end);
    const { gate, prefix } = this.#chains.get(name) ?? { gate: Promise.resolve(), prefix: Promise.resolve() };
    const isFirst = messages.length > 0 && !begun.has(name);
    if (isFirst) begun.add(name);
    const bytes = messages.reduce((sum, { payload }) => sum + (payload?.length ?? 0), 0);
    this.#ahead.records += messages.length;
    this.#ahead.bytes += bytes;

    let delivered = false;
    const work = gate
      .then(() => (isFirst ? dispatcher.deliverFirst(messages, lane) : dispatcher.deliver(messages, lane)))
      .then(
        () => void (delivered = true),
        (error: unknown) => lane.abort(error),
      )
      .then(() => {
        this.#underWay.delete(work);
        this.#ahead.records -= messages.length;
        this.#ahead.bytes -= bytes;
        this.#onRoom?.();
      });
    this.#underWay.add(work);
    const finished = Promise.all([prefix, work]).then(async () => {
      if (!delivered) this.#broken.add(name);
      if (this.#broken.has(name)) return;
      this.#finished.set(name, end);
      if (isFirst) await this.#commit();
      else this.#commitTimer ??= setTimeout(() => void this.#commit(), COMMIT_MS);
    });
    this.#chains.set(name, { gate: isFirst ? finished : gate, prefix: finished });
  }

  #commit(): Promise<void> {
    clearTimeout(this.#commitTimer);
    this.#commitTimer = undefined;
    return (this.#committing = this.#committing.then(async () => {
      const offsets = [...this.#finished.values()];
      this.#finished.clear();
      if (offsets.length > 0) await this.#assignment.commit(offsets).catch((error: unknown) => this.#lane.abort(error));
    }));
  }

  #messageOf(record: KafkaRecord, topic: string, partition: number): Message {
    const all = Object.fromEntries(record.headers.map(([name, value]) => [name, value?.toString() ?? '']));
    const { id, type = '', ...headers } = all;
    return {
      // Stable for as long as the topic is, which is the best there is for a message without one.
      id: id || `${topic}-${partition}-${record.offset}-${record.timestamp}`,
      aggregate: this.#consuming.aggregateOf(topic, type),
      key: record.key?.toString() ?? null,
      type,
      payload: record.value,
      headers,
    };
  }
}

function gap(cause: TailraceError): TailraceError {
  return new TailraceError('gap', `${cause.message}. The topic no longer has the events that this group needs next.`, {
    cause,
    remedy:
      'Stop the consumer, move its group on with kafka-consumer-groups.sh --reset-offsets --to-earliest, and replay what it missed.',
  });
}
