import { TailraceError } from '../../change/error.ts';
import type { Logger } from '../../change/logger.ts';
import type { Running } from '../background.ts';
import { milliseconds, type Duration } from '../duration.ts';
import type { Emitter, Events } from '../emitter.ts';
import { checkName, type EventType } from '../event.ts';
import type { Headers, Message } from '../message.ts';
import type { CommandType } from '../sagas/command.ts';
import { Orchestrator, type Hooks } from '../sagas/orchestrator.ts';
import { participate } from '../sagas/participant.ts';
import type { Saga } from '../sagas/saga.ts';
import { REPLY_TYPE, replyAggregateOf } from '../sagas/wire.ts';
import { after } from '../schema.ts';
import type { Store } from '../sql/store.ts';
import type { Subscription } from './dispatcher.ts';
import type { KafkaConsumerOptions } from '../kafka/kafka-consumer.ts';
import type { Work } from './work.ts';

export interface ConsumerOptions {
  /** How many transactions run at once. Keep it below the size of the pool. Default 8. */
  readonly concurrency?: number;
  /** How many events may commit together. If one fails, each is run again by itself. Default 1. */
  readonly batch?: number;
  /** How often an event may fail before it is parked. Default 10. */
  readonly attempts?: number;
  /** The wait after a first failure. It doubles with each, up to ten minutes. Default 1s. */
  readonly backoff?: Duration;
  /** Whether a parked event holds back the later events of its key, as by default, or lets them pass. */
  readonly onPoison?: 'park-key' | 'skip';
  /** How long ids are kept beyond the time for which the transport could repeat them. Default 7d. */
  readonly inboxRetention?: Duration;
}

export interface Context<Tx> {
  /** Commits together with the event's id. */
  readonly tx: Tx;
  /** Emits in `tx`. */
  readonly emit: (events: Events) => Promise<string[]>;
  /** The same at every delivery: use it as the idempotency key of calls to other systems. */
  readonly id: string;
  readonly key: string | null;
  readonly headers: Headers;
  /** Shared by all the events that follow from one. */
  readonly correlationId: string;
}

export type Handler<Data, Tx, Result = unknown> = (data: Data, context: Context<Tx>) => Result | Promise<Result>;

export function checkCount(name: string, value: number): number {
  if (Number.isInteger(value) && value >= 1) return value;
  throw new TailraceError('config', `"${name}" must be a whole number from 1 up, not ${value}.`);
}

/** Named handlers. Each event takes effect once for each name, however many processes run it. */
export class Consumer<Tx> {
  /** For relays and transports, not for applications. */
  readonly subscription: Subscription<Tx>;
  readonly #handlers = new Map<string, Work<Tx>>();
  readonly #aggregates = new Set<string>();
  readonly #timers: (() => Promise<boolean>)[] = [];

  constructor(name: string, options: ConsumerOptions, base: { store: Store<Tx>; emitter: Emitter<Tx>; log: Logger }) {
    this.subscription = {
      ...base,
      consumer: checkName('consumer name', name),
      concurrency: checkCount('concurrency', options.concurrency ?? 8),
      batch: checkCount('batch', options.batch ?? 1),
      attempts: checkCount('attempts', options.attempts ?? 10),
      backoffMs: milliseconds(options.backoff ?? '1s'),
      holdsKey: options.onPoison !== 'skip',
      inboxRetentionMs: options.inboxRetention === undefined ? undefined : milliseconds(options.inboxRetention),
      aggregates: this.#aggregates,
      timers: this.#timers,
      workFor: ({ aggregate, type }) => (type === '' ? refuseUntyped : this.#handlers.get(`${aggregate} ${type}`)),
    };
  }

  on<Data>(event: EventType<never, Data>, handler: Handler<Data, Tx>): this {
    return this.#add(event, { open: (message, tx) => () => this.#call(event, handler, message, tx) });
  }

  /** Takes part in sagas. What the handler returns is the reply; it throws a `Refusal` to say no. */
  answer<Data, Answer>(command: CommandType<never, Data, Answer>, handler: Handler<Data, Tx, NoInfer<Answer>>): this {
    const handle = (message: Message, tx: Tx): Promise<unknown> => this.#call(command, handler, message, tx);
    return this.#add(command, participate(this.subscription, command, handle));
  }

  /** Drives the sagas of this kind that were started in this database: it takes their replies and fires their timers. */
  orchestrate<State>(saga: Saga<never, State>, hooks: Hooks<State, Tx> = {}): this {
    const orchestrator = new Orchestrator(this.subscription, saga, hooks);
    this.#add({ aggregate: replyAggregateOf(saga.name), type: REPLY_TYPE }, orchestrator);
    this.#timers.push(() => orchestrator.runTimers());
    return this;
  }

  /** Joins the Kafka consumer group of this name. Resolves once the set-up has been checked. */
  async start(options: KafkaConsumerOptions): Promise<Running> {
    const { startKafkaConsumer } = await import('../kafka/kafka-consumer.ts');
    return startKafkaConsumer(this.subscription as Subscription, options);
  }

  #add({ aggregate, type }: { aggregate: string; type: string }, work: Work<Tx>): this {
    const name = `${aggregate} ${type}`;
    if (this.#handlers.has(name)) {
      throw new TailraceError('usage', `Consumer ${this.subscription.consumer} has a handler for ${type} already.`);
    }
    this.#handlers.set(name, work);
    this.#aggregates.add(aggregate);
    return this;
  }

  async #call<Data>(
    event: EventType<never, Data>,
    handler: Handler<Data, Tx>,
    message: Message,
    tx: Tx,
  ): Promise<unknown> {
    const { id, key, headers, payload } = message;
    const emit = this.subscription.emitter.boundTo(tx);
    const context = { tx, emit, id, key, headers, correlationId: headers.correlation_id ?? id };
    return await after(event.decode(payload), (data) => handler(data, context));
  }
}

const refuseUntyped: Work<unknown> = {
  open: () => () =>
    Promise.reject(
      new TailraceError('rejected', 'The message has no "type" header, so no handler can be chosen for it.'),
    ),
};
