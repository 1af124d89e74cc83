import { hasCode, TailraceError } from '../../change/error.ts';
import { limit } from '../../change/limit.ts';
import { Producer } from '../../clients/kafka/producer.ts';
import type { TopicWriter } from '../../clients/kafka/topic-writer.ts';
import { ByteWriter, Literal } from '../../formats/byte-writer.ts';
import { keyHashOf, NO_HEADERS, type Message } from '../message.ts';
import { checkKafkaOptions, topicOf, type KafkaOptions } from './options.ts';

const ID = new Literal('id');
const TYPE = new Literal('type');

/** An event that was not sent. It has no error if it only follows another of its key that was not. */
export interface Unsent {
  readonly message: Message;
  readonly error: TailraceError | undefined;
}

/** Writes events to their topics, with a new producer after each failure. */
export class Publisher {
  readonly #options: KafkaOptions;
  readonly #inTurn = limit(1);
  readonly #key = new ByteWriter(64);
  #producer: Producer | undefined;
  /** By aggregate type. */
  readonly #writers = new Map<string, TopicWriter>();
  #closed = false;

  constructor(options: KafkaOptions) {
    checkKafkaOptions(options);
    this.#options = options;
  }

  /** Leaves out the keys with these hashes, and from an event that the broker refuses, the rest of its key. */
  publish(messages: readonly Message[], heldKeys: Iterable<string> = []): Promise<Unsent[]> {
    return this.#inTurn(async () => {
      try {
        return await this.#attempt(messages, new Set(heldKeys));
      } catch (error) {
        if (!hasCode(error, 'rejected')) throw error;
      }
      // The broker does not say which it was.
      const held = new Set(heldKeys);
      const unsent: Unsent[] = [];
      for (const message of messages) {
        const alone = await this.#attempt([message], held).catch((error: unknown) => {
          if (!hasCode(error, 'rejected')) throw error;
          held.add(keyHashOf(message));
          return [{ message, error }];
        });
        unsent.push(...alone);
      }
      return unsent;
    });
  }

  /** Throws unless all are sent. */
  async publishAll(messages: readonly Message[]): Promise<void> {
    const [unsent] = await this.publish(messages);
    if (unsent) throw unsent.error;
  }

  /** Fails what is under way. */
  abandon(): void {
    this.#producer?.close();
    this.#producer = undefined;
    this.#writers.clear();
  }

  close(): void {
    this.#closed = true;
    this.abandon();
  }

  async #attempt(messages: readonly Message[], held: Set<string>): Promise<Unsent[]> {
    const unsent: Unsent[] = [];
    try {
      const producer = (this.#producer ??= await Producer.open(this.#options));
      if (this.#closed) throw new TailraceError('unavailable', 'The relay has stopped.');
      const now = Date.now();
      for (const message of messages) {
        if (held.size > 0 && held.has(keyHashOf(message))) {
          unsent.push({ message, error: undefined });
          continue;
        }
        try {
          this.#write(
            this.#writers.get(message.aggregate) ?? (await this.#open(producer, message.aggregate)),
            message,
            now,
          );
        } catch (error) {
          if (!hasCode(error, 'rejected')) throw error;
          unsent.push({ message, error });
          held.add(keyHashOf(message));
        }
      }
      await producer.flush();
    } catch (error) {
      this.abandon();
      throw error;
    }
    // The next try must see a limit that has been raised since.
    if (unsent.some(({ error }) => error)) this.abandon();
    return unsent;
  }

  async #open(producer: Producer, aggregate: string): Promise<TopicWriter> {
    const topic = topicOf(this.#options, aggregate);
    if (!/^(?!\.\.?$)[\w.-]{1,249}$/.test(topic)) {
      throw new TailraceError(
        'rejected',
        `Its aggregate type gives the topic "${topic}", which Kafka does not allow.`,
        {
          remedy: 'An aggregate type may hold letters, digits, dots, _ and -.',
        },
      );
    }
    const writer = await producer.topic(topic);
    this.#writers.set(aggregate, writer);
    return writer;
  }

  #write(writer: TopicWriter, { id, type, key, payload, headers }: Message, now: number): void {
    this.#key.clear();
    if (key !== null) shortText(this.#key, key);
    const value = writer.begin(key === null ? undefined : this.#key, payload !== null, now);
    if (typeof payload === 'string') value.text(payload);
    else if (payload) value.copy(payload);
    shortText(writer.header(ID, true), id);
    shortText(writer.header(TYPE, true), type);
    if (headers !== NO_HEADERS) {
      for (const [name, content] of Object.entries(headers)) {
        if (name !== 'id' && name !== 'type') writer.header(new Literal(name), true).text(content);
      }
    }
    writer.end();
  }
}

/** For a few ASCII characters, a loop is quicker than a call into Node. */
function shortText(out: ByteWriter, text: string): void {
  out.reserve(text.length);
  const { bytes, length: start } = out;
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code > 127) return out.text(text);
    bytes[start + at] = code;
  }
  out.length += text.length;
}
