import { TailraceError } from '../change/error.ts';
import type { Headers, Message } from './message.ts';
import { after, fromJson, toJson, type Schema, type Soon } from './schema.ts';

export interface EventOptions {
  /** A UUID. By default, a random one. */
  readonly id?: string;
  readonly headers?: Headers;
}

/** One occurrence, ready for `emit`. */
export interface Event extends EventOptions {
  readonly type: string;
  readonly aggregate: string;
  readonly data: unknown;
  /** Validates the data. */
  encode(): Soon<{ key: string | undefined; payload: string | Uint8Array }>;
}

/** A kind of event, which producers and consumers share. Call it to make one. */
export interface EventType<Input = never, Data = unknown> {
  (data: Input, options?: EventOptions): Event;
  readonly type: string;
  readonly aggregate: string;
  decode(payload: Message['payload']): Soon<Data>;
}

export interface Routing<Data> {
  /** Chooses the topic. By default, the type up to its last dot: `order` for `order.placed`. */
  readonly aggregate?: string;
  /** Events of one aggregate with the same key stay in order. `null` if none need to. */
  readonly key: ((data: Data) => string | number | bigint) | null;
}

export interface JsonEvent<Input, Data> extends Routing<Data> {
  /** Any Standard Schema: Zod, Valibot, ArkType and others. It runs when the event is emitted and when it is handled. */
  readonly schema: Schema<Input, Data>;
}

export interface BinaryEvent<Data> extends Routing<Data> {
  encode(data: Data): Uint8Array;
  decode(bytes: Uint8Array): Data;
}

/** What Kafka allows in a topic's name. */
export function checkName(what: string, name: string): string {
  if (typeof name === 'string' && /^[\w.-]{1,200}$/.test(name)) return name;
  throw new TailraceError('usage', `The ${what} "${name}" must be 1 to 200 letters, digits, dots, _ or -.`);
}

export function event<Input, Data>(type: string, definition: JsonEvent<Input, Data>): EventType<Input, Data>;
export function event<Data>(type: string, definition: BinaryEvent<Data>): EventType<Data, Data>;
export function event<Data>(
  type: string,
  definition: JsonEvent<Data, Data> | BinaryEvent<Data>,
): EventType<Data, Data> {
  if (!/^[^\p{C}]{1,255}$/u.test(type))
    throw new TailraceError('usage', 'An event type is 1 to 255 printable characters.');
  const aggregate = checkName('aggregate type', definition.aggregate ?? type.replace(/\.[^.]*$/, ''));
  if (definition.key === undefined) {
    throw new TailraceError(
      'usage',
      `Event ${type} needs a key: a function of its data, or null if order is no concern.`,
    );
  }
  const subject = `${type} event`;
  const keyOf = (data: Data): string | undefined => {
    if (definition.key === null) return undefined;
    const key = definition.key(data);
    if (typeof key === 'string' || typeof key === 'bigint' || Number.isFinite(key)) return String(key);
    throw new TailraceError('rejected', `Invalid ${subject}: its key is ${String(key)}, not a string or a number.`);
  };
  const encode = (data: Data): ReturnType<Event['encode']> =>
    'schema' in definition
      ? after(toJson(definition.schema, data, subject), ({ json, value }) => ({ key: keyOf(value), payload: json }))
      : { key: keyOf(data), payload: definition.encode(data) };
  const decode = (payload: Message['payload']): Soon<Data> =>
    'schema' in definition
      ? fromJson(definition.schema, payload?.toString() ?? 'null', subject)
      : definition.decode(Buffer.from(payload ?? ''));

  const make = (data: Data, options?: EventOptions): Event => ({
    ...options,
    type,
    aggregate,
    data,
    encode: () => encode(data),
  });
  return Object.assign(make, { type, aggregate, decode });
}
