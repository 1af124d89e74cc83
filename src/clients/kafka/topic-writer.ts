import { TailraceError } from '../../change/error.ts';
import { ByteWriter, Literal } from '../../formats/byte-writer.ts';
import type { TopicConfig } from './admin.ts';
import { BatchWriter } from './batch-writer.ts';
import type { Topic } from './cluster.ts';
import type { TopicPartition } from './partition.ts';
import { partitionOf } from './partitioner.ts';

type Content = Uint8Array | string | null;

export interface Message {
  readonly key: Content;
  readonly value: Content;
  readonly headers?: readonly (readonly [name: string, value: Content])[] | undefined;
  readonly partition?: number | undefined;
  /** Milliseconds since 1970. Best left out: a broker forgets a producer whose last record looks a day old. */
  readonly timestamp?: number | undefined;
}

/** What a producer knows of one partition, and has yet to send to it. */
export interface Outflow extends TopicPartition {
  readonly leader: string;
  /** Where the log is known to end, at least. */
  offset: number;
  /** Where it ended at our last commit. */
  committed: number;
  sequence: number;
  /** When the broker last took a batch of ours. */
  acknowledgedAt: number;
  open: BatchWriter | undefined;
  sealed: Buffer[];
}

/** A batch is closed at this size before compression, so that a usual record more still fits `USUAL_LIMIT`. */
const BATCH_BYTES = 900_000;
/** A topic whose config is hidden from us may well have Kafka's default limit, which is just above this. */
const USUAL_LIMIT = 1_000_000;
const MAX_SPARE_BYTES = 8 * 1024 * 1024;

/** Shared by all partitions, so that memory follows the traffic and not the number of topics. */
const spares: BatchWriter[] = [];
let spareBytes = 0;

function emptyBatch(): BatchWriter {
  const spare = spares.pop();
  spareBytes -= spare?.capacity ?? 0;
  return spare ?? new BatchWriter();
}

export function sealBatch(outflow: Outflow): void {
  const batch = outflow.open;
  if (!batch) return;
  outflow.open = undefined;
  outflow.sealed.push(batch.seal());
  if (spareBytes >= MAX_SPARE_BYTES || batch.capacity >= BATCH_BYTES) return;
  spares.push(batch);
  spareBytes += batch.capacity;
}

/**
 * Gathers one topic's records for the producer's next `flush`: with `add`, or in place with `begin`, the value, any
 * headers and `end`. Keys are partitioned as Java does it. Records with no key go to partition 0, to keep their order.
 */
export class TopicWriter {
  readonly topic: Topic;
  /** Empty if this user may not read it. */
  readonly config: TopicConfig;
  readonly outflows: readonly Outflow[];
  readonly #unsent: Set<Outflow>;
  readonly #maxBytes: number;
  readonly #key = new ByteWriter(64);
  readonly #headerNames = new Map<string, Literal>();
  #current: Outflow;

  constructor(topic: Topic, config: TopicConfig, outflows: readonly Outflow[], unsent: Set<Outflow>) {
    this.topic = topic;
    this.config = config;
    this.outflows = outflows;
    this.#unsent = unsent;
    this.#maxBytes = Number(config['max.message.bytes'] ?? Infinity);
    this.#current = outflows[0]!;
  }

  /** Throws `rejected`, and leaves the other records as they are, if the topic would refuse this one. */
  add({ key, value, headers = [], partition, timestamp = Date.now() }: Message): void {
    this.#key.clear();
    put(this.#key, key);
    put(this.begin(key === null ? undefined : this.#key, value !== null, timestamp, partition), value);
    for (const [name, content] of headers) put(this.header(this.#headerName(name), content !== null), content);
    this.end();
  }

  /** Returns where to append the value. */
  begin(key: ByteWriter | undefined, hasValue: boolean, timestamp: number, partition?: number): ByteWriter {
    const outflow = this.outflows[partition ?? (key ? partitionOf(key.bytes, 0, key.length, this.outflows.length) : 0)];
    if (!outflow) throw new TailraceError('rejected', `Topic ${this.topic.name} has no partition ${partition}.`);
    this.#current = outflow;
    if (!outflow.open) {
      outflow.open = emptyBatch();
      this.#unsent.add(outflow);
    }
    return outflow.open.begin(key, hasValue, timestamp);
  }

  /** Returns where to append the header's value. */
  header(name: Literal, hasValue: boolean): ByteWriter {
    return this.#current.open!.header(name, hasValue);
  }

  /** Throws as `add` does. */
  end(): void {
    const batch = this.#current.open!;
    batch.end();
    const { size } = batch;
    if (size > this.#maxBytes || size > USUAL_LIMIT) this.#sealApart(batch);
    else if (size > BATCH_BYTES) sealBatch(this.#current);
  }

  /** The limit is on a batch after compression, so the record that overfilled one may still fit alone. */
  #sealApart(batch: BatchWriter): void {
    const outflow = this.#current;
    if (batch.count > 1) {
      const alone = new BatchWriter();
      batch.moveLastTo(alone);
      sealBatch(outflow);
      outflow.open = alone;
    }
    sealBatch(outflow);
    const size = outflow.sealed.at(-1)!.length;
    if (size <= this.#maxBytes) return;
    outflow.sealed.pop();
    const reason = `Its message takes ${size} bytes, and topic ${this.topic.name} allows ${this.#maxBytes}.`;
    throw new TailraceError('rejected', reason, { remedy: "Raise the topic's max.message.bytes." });
  }

  #headerName(name: string): Literal {
    let literal = this.#headerNames.get(name);
    if (!literal) {
      if (this.#headerNames.size > 1000) this.#headerNames.clear();
      this.#headerNames.set(name, (literal = new Literal(name)));
    }
    return literal;
  }
}

function put(out: ByteWriter, content: Content): void {
  if (typeof content === 'string') out.text(content);
  else if (content) out.copy(content);
}
