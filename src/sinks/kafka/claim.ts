import type { Change } from '../../change/change.ts';
import { hasCode, TailraceError } from '../../change/error.ts';
import { whyOutdated } from '../../change/layout-change.ts';
import type { Logger } from '../../change/logger.ts';
import type { Claim, Records, Target } from '../../change/sink.ts';
import type { Table } from '../../change/table.ts';
import { forgets } from '../../clients/kafka/admin.ts';
import type { Cluster } from '../../clients/kafka/cluster.ts';
import type { Producer } from '../../clients/kafka/producer.ts';
import { spellsKeysAlike, type SchemaHistory } from '../../clients/kafka/schema-history.ts';
import type { TopicWriter } from '../../clients/kafka/topic-writer.ts';
import { Literal } from '../../formats/byte-writer.ts';
import { createEncoder } from '../../formats/messages/encoder.ts';
import type { Encoder } from '../../formats/messages/message.ts';
import { isCompacted, type ChangeTopics } from './change-topics.ts';
import type { CheckpointTopic, Ownership } from './checkpoint-topic.ts';
import type { Encoding } from './encoding.ts';
import type { Options } from './options.ts';
import { BatchOutlet } from './outlet.ts';
import { openScan, readBack } from './read-back.ts';

export interface ClaimParts {
  readonly options: Options;
  readonly prefix: string;
  readonly log: Logger;
  readonly cluster: Cluster;
  readonly producer: Producer;
  readonly store: CheckpointTopic;
  readonly ownership: Ownership;
  readonly encoding: Encoding;
  readonly topics: ChangeTopics;
  readonly history: SchemaHistory | undefined;
}

const INSPECT_EVERY_MS = 5000;

export class KafkaClaim implements Claim {
  readonly atomic: boolean;
  readonly concurrency = 4;
  readonly readBack: Claim['readBack'];
  readonly #parts: ClaimParts;
  readonly #encoder: Encoder;
  readonly #outlet = new BatchOutlet();
  readonly #heartbeats: NodeJS.Timeout | undefined;
  /** Settles once all calls so far have been handed to the producer. After a failure, nothing more is. */
  #turn: Promise<unknown> = Promise.resolve();
  #inspectedAt = Date.now();
  #transactionStart: number | undefined;

  constructor(parts: ClaimParts) {
    this.#parts = parts;
    this.atomic = parts.options.delivery === 'exactly-once';
    this.#encoder = createEncoder(parts.prefix, parts.options, parts.encoding.format, parts.log);
    if (!parts.options.debezium) this.readBack = (table) => this.#readBack(table);
    const { heartbeatMs } = this.#encoder;
    if (heartbeatMs) this.#heartbeats = setInterval(() => this.#beat(), heartbeatMs);
  }

  expect(tables: readonly Table[]): Promise<void> {
    const { options, topics } = this.#parts;
    const named = tables.flatMap((table) => {
      const topic = this.#encoder.topicOf(table);
      return topic === undefined ? [] : [[topic, options.debezium ? undefined : table] as const];
    });
    return topics.create(new Map(named));
  }

  async prepare(table: Table, previous: Table | undefined): Promise<Target> {
    const { options, topics, history, producer, encoding } = this.#parts;
    await this.#turn;
    if (options.debezium) return this.#prepareAsDebezium(table);
    const topic = this.#encoder.topicOf(table)!;
    const writer = await topics.openFor(table, topic);
    const last = history?.lastFor(writer, previous);
    const contents = {
      table,
      avro: await encoding.register(table, topic, previous ?? last?.table),
      exactlyOnce: this.atomic,
      visible: options.await_visible,
    };
    const earlier = last ?? (previous && { table: previous });
    if (earlier?.table.key.length && !spellsKeysAlike(earlier, contents)) await this.#buryKeys(writer);
    const version = (await history?.define(producer, writer, contents, last))?.version;
    this.#outlet.route(topic, { writer, version: version ? new Literal(String(version)) : undefined });
    return {
      // Records from before the history began, or in another format, are no use to its readers.
      identity: [
        writer.topic.id,
        history?.definitions.get(topic)![0]!.writtenAt,
        options.format,
        contents.avro?.key,
      ].join(' '),
      empty: writer.outflows.every(({ offset }) => offset === 0),
      truncates: !isCompacted(writer, table),
      forgetful: forgets(writer.config),
      stale: previous && whyOutdated(previous, table),
    };
  }

  write(changes: readonly Change[], midTransaction?: boolean): Promise<void> {
    const { options, producer, topics } = this.#parts;
    return this.#inTurn(
      async () => {
        this.#outlet.now = Date.now();
        this.#transactionStart ??= this.#outlet.now;
        if (options.debezium) this.#encoder.encode(changes, this.#outlet, midTransaction);
        else await this.#encode(changes);
        await this.#outlet.release((topic) => topics.open(topic));
      },
      () => (this.atomic ? producer.flush() : producer.flushSoon()),
    );
  }

  async save(records: Records): Promise<void> {
    const { options, producer, store, ownership } = this.#parts;
    await this.#inTurn(
      async () => {
        if (!options.fencing) await store.read('');
        ownership.check();
        ownership.add(records);
      },
      () => {
        this.#transactionStart = undefined;
        return producer.commit();
      },
    );
    if (Date.now() - this.#inspectedAt > INSPECT_EVERY_MS) await this.settle();
  }

  settle(): Promise<void> {
    this.#inspectedAt = Date.now();
    return this.#parts.topics.inspect();
  }

  async *#readBack(table: Table): AsyncGenerator<readonly Change[]> {
    const { options, cluster, topics, history, encoding } = this.#parts;
    const topic = this.#encoder.topicOf(table)!;
    const writer = await topics.open(topic);
    yield* readBack(await openScan(options, cluster, writer), {
      table,
      decoder: encoding.decoder(table, history?.definitions.get(topic) ?? []),
      serializer: encoding.format(table, topic),
      truncates: !isCompacted(writer, table),
    });
  }

  async release(): Promise<void> {
    clearInterval(this.#heartbeats);
    this.#parts.producer.close();
  }

  /** Debezium's topics are plain logs with the broker's defaults, which tables may share and which are never swept. */
  async #prepareAsDebezium(table: Table): Promise<Target> {
    const topic = this.#encoder.topicOf(table);
    const writer = topic === undefined ? undefined : await this.#parts.topics.open(topic);
    if (writer) this.#outlet.route(writer.topic.name, { writer });
    return { identity: writer?.topic.id ?? '', empty: true, truncates: true, forgetful: true };
  }

  /** A failure here is met again by the next write or save. */
  #beat(): void {
    const { producer, topics } = this.#parts;
    this.#inTurn(
      () => {
        this.#outlet.now = Date.now();
        this.#encoder.heartbeat(this.#outlet);
        return this.#outlet.release((topic) => topics.open(topic));
      },
      () => (this.#transactionStart === undefined ? producer.commit() : producer.flush()),
    ).catch(() => {});
  }

  /** Adds records to the producer after those of earlier calls, and has it send them before those of later ones. */
  async #inTurn(add: () => Promise<void>, send: () => Promise<void>): Promise<void> {
    let start: number | undefined;
    const handed = this.#turn.then(add).then(() => {
      start = this.#transactionStart;
      return { sent: send() };
    });
    this.#turn = handed;
    try {
      await (
        await handed
      ).sent;
    } catch (error) {
      throw this.#unlessOverdue(error, start);
    }
  }

  /** A truncate goes to every partition, since it must come between the older and the newer rows of each. */
  async #encode(changes: readonly Change[]): Promise<void> {
    let from = 0;
    for (let at = 0; at < changes.length; at++) {
      const change = changes[at]!;
      if (change.op !== 'truncate') continue;
      this.#encoder.encode(changes.slice(from, at), this.#outlet);
      from = at + 1;
      for (const { partition } of (await this.#parts.topics.open(this.#encoder.topicOf(change.table)!)).outflows) {
        this.#outlet.partition = partition;
        this.#encoder.encode([change], this.#outlet);
      }
      this.#outlet.partition = undefined;
    }
    this.#encoder.encode(from === 0 ? changes : changes.slice(from), this.#outlet);
  }

  /** Once keys are spelt otherwise, no new message replaces an old one. So each old key gets a tombstone. */
  async #buryKeys(writer: TopicWriter): Promise<void> {
    const { options, cluster, producer } = this.#parts;
    const scan = await openScan({ ...options, uncommitted: true }, cluster, writer);
    for await (const { partition, records } of scan()) {
      for (const { key, value } of records) if (key && value) writer.add({ key, value: null, partition });
      await producer.flush();
    }
  }

  /** The broker fences a transaction that it has timed out, and trying again would only meet the same end. */
  #unlessOverdue(error: unknown, start: number = Infinity): unknown {
    const limit = this.#parts.options.transaction_timeout_seconds;
    const isOverdue = Date.now() - start > limit * 1000;
    if (!this.atomic || !isOverdue || !hasCode(error, 'fenced')) return error;
    return new TailraceError('limit', `A transaction took more than ${limit} seconds to send, and Kafka aborted it.`, {
      cause: error,
      remedy:
        'Raise "transaction_timeout_seconds" and the brokers\' transaction.max.timeout.ms, or deliver at-least-once.',
    });
  }
}
