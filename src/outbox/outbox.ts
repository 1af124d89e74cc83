import { TailraceError } from '../change/error.ts';
import { consoleLogger, silentLogger, type Logger } from '../change/logger.ts';
import type { Adapter } from './adapters/adapter.ts';
import { inBackground, type Running } from './background.ts';
import { Consumer, type ConsumerOptions } from './consume/consumer.ts';
import { DeadLetters, type DeadLetter } from './consume/dead-letters.ts';
import type { Subscription } from './consume/dispatcher.ts';
import { pruneInbox, record, storedId } from './consume/inbox.ts';
import { rerunFleeting } from './consume/work.ts';
import { milliseconds, type Duration } from './duration.ts';
import { Emitter, type Events } from './emitter.ts';
import { checkName } from './event.ts';
import type { KafkaOptions } from './kafka/options.ts';
import type { ReadingOptions } from './relay/plan.ts';
import type { Relay, RelaySettings } from './relay/relay.ts';
import type { ReplaySelection } from './relay/replay.ts';
import type { Saga } from './sagas/saga.ts';
import { Sagas, startSaga } from './sagas/sagas.ts';
import { migrate } from './sql/migrate.ts';
import { Store } from './sql/store.ts';

export interface OutboxOptions {
  /** Where Tailrace's tables are: a schema, or on MySQL a database. Default `tailrace`. */
  readonly schema?: string;
  /** `emit` refuses a larger event. Default 1,000,000, which Kafka's default limit takes. */
  readonly maxEventBytes?: number;
  /** A pino logger will do. By default, warnings and errors go to the console. */
  readonly log?: Logger;
}

/** A consumer of any data layer: it need not use this outbox's database. */
type AnyConsumer = Pick<Consumer<never>, 'start'> & { readonly subscription: object };

export interface RelayOptions extends ReadingOptions {
  /** Kafka, or the consumers in this process. */
  readonly to: KafkaOptions | readonly AnyConsumer[];
  /** Stops it, as `stop` does. */
  readonly signal?: AbortSignal;
}

/** The outbox and the inbox of one database. `Tx` is the data layer's own transaction. */
export class Outbox<Tx> {
  readonly deadLetters: DeadLetters;
  readonly sagas: Sagas;
  readonly #store: Store<Tx>;
  readonly #emitter: Emitter<Tx>;
  readonly #log: Logger;

  constructor(adapter: Adapter<Tx>, { schema, maxEventBytes, log = consoleLogger }: OutboxOptions = {}) {
    if (typeof adapter?.isTransaction !== 'function') {
      throw new TailraceError(
        'usage',
        'outbox() takes an adapter, as in outbox(fromPg(pool)) or outbox(fromPrisma(prisma)).',
      );
    }
    this.#store = new Store(adapter, schema);
    this.#emitter = new Emitter(this.#store, maxEventBytes);
    this.#log = log;
    this.deadLetters = new DeadLetters(this.#store);
    this.sagas = new Sagas(this.#store);
  }

  /** Makes Tailrace's tables, or brings them up to date. Safe to call at every start, from every process. */
  migrate(): Promise<void> {
    return migrate(this.#store);
  }

  /** The data layer's own transaction, for layers that have no such call. */
  transaction<Result>(work: (tx: Tx) => Promise<Result>): Promise<Result> {
    return this.#store.transaction(async (tx) => {
      try {
        return await work(tx);
      } catch (error) {
        this.#emitter.abandon(tx);
        throw error;
      }
    });
  }

  /** Writes events in `tx`: they are sent if it commits, and only then. Resolves to their ids. */
  emit(tx: Tx, events: Events): Promise<string[]> {
    return this.#emitter.emit(tx, events);
  }

  /** Starts a saga in `tx`. Resolves to false, and does nothing, if there is one with its id already. */
  start<Input>(tx: Tx, saga: Saga<Input>, input: NoInfer<Input>): Promise<boolean> {
    return startSaga(this.#store, this.#emitter, tx, saga, input);
  }

  /** Handlers under a name, which is also their Kafka consumer group. */
  consumer(name: string, options: ConsumerOptions = {}): Consumer<Tx> {
    return new Consumer(name, options, { store: this.#store, emitter: this.#emitter, log: this.#log });
  }

  /** Starts a relay in this process. Resolves once the set-up has been checked. */
  async relay({ to, signal, ...options }: RelayOptions): Promise<Running> {
    const relay = await this.#open({ ...options, to: Array.isArray(to) ? subscriptionsOf(to) : (to as KafkaOptions) });
    const { hint } = relay.plan.pace;
    this.#emitter.listeners.add(hint);
    return inBackground((stop) => relay.run(stop).finally(() => this.#emitter.listeners.delete(hint)), signal);
  }

  /**
   * For tests: delivers every pending event, and every event that follows from those, with no broker and no waiting. A
   * failing handler gets all its attempts at once. Resolves to these consumers' dead letters.
   */
  async drain(...consumers: readonly AnyConsumer[]): Promise<DeadLetter[]> {
    const subscriptions = subscriptionsOf(consumers).map((subscription) => ({ ...subscription, log: silentLogger }));
    await (await this.#open({ to: subscriptions, early: true })).drain(new AbortController().signal);
    return (
      await Promise.all(subscriptions.map(({ store, consumer }) => new DeadLetters(store).list({ consumer })))
    ).flat();
  }

  /** The inbox for any other transport: runs `work` unless it has committed for this id. Resolves to whether it ran. */
  async once(consumer: string, id: string, work: (tx: Tx) => unknown): Promise<boolean> {
    checkName('consumer name', consumer);
    if (typeof id !== 'string' || id === '')
      throw new TailraceError('usage', "once() needs the delivery's id, as a string.");
    return rerunFleeting(() =>
      this.#store.transaction(async (tx, run) => {
        const isNew = await record(this.#store, run, consumer, storedId(id));
        if (isNew) await this.#emitter.inheriting(tx, {}, () => work(tx));
        return isNew;
      }, true),
    );
  }

  /** Forgets the ids that `once` has kept for longer than its transport could repeat them. Consumers do this themselves. */
  async pruneInbox(consumer: string, olderThan: Duration): Promise<void> {
    await pruneInbox(this.#store, consumer, milliseconds(olderThan));
  }

  /** Sends events that a retention has kept again, with the same ids. Resolves to how many. */
  async replay(
    options: ReplaySelection & Pick<ReadingOptions, 'table' | 'columns'> & { readonly to: KafkaOptions },
  ): Promise<number> {
    const [{ openTable }, { replay }] = await Promise.all([import('./relay/plan.ts'), import('./relay/replay.ts')]);
    return replay(await openTable(this.#store, options), options.to, options);
  }

  async #open(settings: Omit<RelaySettings, 'log'>): Promise<Relay> {
    if (typeof settings.to !== 'object' || !('brokers' in settings.to || settings.to.length > 0)) {
      throw new TailraceError('usage', 'Events need somewhere to go: Kafka, as { brokers }, or at least one consumer.');
    }
    const { Relay } = await import('./relay/relay.ts');
    return Relay.open(this.#store, { ...settings, log: this.#log });
  }
}

export function outbox<Tx>(adapter: Adapter<Tx>, options?: OutboxOptions): Outbox<Tx> {
  return new Outbox(adapter, options);
}

function subscriptionsOf(consumers: readonly AnyConsumer[]): Subscription[] {
  return consumers.map((consumer) => consumer.subscription as Subscription);
}
