import { hasCode } from '../../change/error.ts';
import type { Logger } from '../../change/logger.ts';
import type { Source } from '../../change/source.ts';
import { pause, persist, repeat, together, type Persistence } from '../background.ts';
import { checkCount } from '../consume/consumer.ts';
import type { Subscription } from '../consume/dispatcher.ts';
import { milliseconds } from '../duration.ts';
import type { KafkaOptions } from '../kafka/options.ts';
import { isRefusal } from '../sql/error-code.ts';
import { raw, sql, type Statement } from '../sql/statement.ts';
import type { Store } from '../sql/store.ts';
import { arrivalTest, type HasArrived } from './arrival.ts';
import { handlerDestination } from './handler-destination.ts';
import { relayFromLog } from './log-relay.ts';
import { openLogSource } from './log-source.ts';
import { Pace } from './pace.ts';
import { openTable, requireOrder, type Plan, type ReadingOptions } from './plan.ts';
import { relayByPolling } from './poll-relay.ts';
import { drainRows } from './poller.ts';

const PRUNE_MS = 10_000;
const KEY_ROWS = 1000;

/** A run that is meant to end waits out an outage for about ten seconds. */
export const givesUpOnce = (error: unknown, failures: number): boolean => isRefusal(error) || failures > 7;

export interface RelaySettings extends ReadingOptions {
  readonly to: KafkaOptions | readonly Subscription[];
  readonly log: Logger;
  readonly onSent?: ((count: number) => void) | undefined;
  /** Handlers' retries do not wait for their backoff. */
  readonly early?: boolean;
}

/** Moves an outbox table's events to Kafka, or to handlers. It runs one time, and is then closed. */
export class Relay {
  readonly plan: Plan;
  readonly #source: Source | undefined;
  #sentSincePruning = true;

  private constructor(plan: Plan, source: Source | undefined) {
    this.#source = source;
    const onSent = (sent: number): void => {
      this.#sentSincePruning ||= sent > 0;
      plan.onSent?.(sent);
    };
    this.plan = { ...plan, onSent };
  }

  /** Checks the options against the database. */
  static async open(store: Store, settings: RelaySettings): Promise<Relay> {
    const { to, log, onSent, interval, early } = settings;
    const table = await openTable(store, settings);
    requireOrder(table, settings);
    const destination =
      'brokers' in to
        ? new (await import('../kafka/kafka-destination.ts')).KafkaDestination(table, to, log)
        : handlerDestination(table, to, { log, early });
    const batchSize = checkCount('batchSize', settings.batchSize ?? destination.batchSize);
    const pace = new Pace(interval === undefined ? undefined : milliseconds(interval));
    const source = settings.relay === 'log' ? await openLogSource(settings.url, table.mapping, log) : undefined;
    return new Relay(
      { table, destination, batchSize, pace, drainsAfterGap: settings.afterGap === 'drain', log, onSent },
      source,
    );
  }

  /** Until the signal aborts. It waits out every failure but those for which `giveUp` is true. */
  async run(signal: AbortSignal, giveUp?: Persistence['giveUp']): Promise<void> {
    const { destination, log } = this.plan;
    await together(
      signal,
      (stop) => persist(() => this.#relay(stop), { signal: stop, log, subject: 'The outbox relay', giveUp }),
      (stop) => destination.tend(stop),
      (stop) => repeat(PRUNE_MS, () => this.#prune(), { signal: stop, log, subject: 'Pruning the outbox' }),
    ).finally(() => this.#close());
  }

  /** Until all that is committed now has been sent, by this relay or another. */
  async runOnce(signal: AbortSignal): Promise<void> {
    const { table, destination, log } = this.plan;
    let backlog: Statement | undefined;
    const work = async (): Promise<void> => {
      await this.#relay(signal, (backlog ??= await table.backlog()));
      while (!signal.aborted && (await destination.runDue(signal)));
      while (!signal.aborted && (await this.#prune()));
    };
    await persist(work, { signal, log, subject: 'The outbox relay', giveUp: givesUpOnce }).finally(() => this.#close());
  }

  /** Until there is nothing left, and nothing comes of what was handled. It takes no leases, and never waits. */
  async drain(signal: AbortSignal): Promise<void> {
    const { table, destination } = this.plan;
    try {
      while ((await drainRows(this.plan, table.pending, signal)) || (await destination.runDue(signal)));
      while (await this.#prune());
    } finally {
      await this.#close();
    }
  }

  async #relay(signal: AbortSignal, backlog?: Statement): Promise<void> {
    if (!this.#source) return relayByPolling(this.plan, signal, backlog);
    let hasArrived: HasArrived | undefined;
    for (let waits = 0; !signal.aborted;) {
      try {
        if ((await relayFromLog(this.plan, this.#source, signal, backlog !== undefined)) === 'ended') return;
        continue;
      } catch (error) {
        if (!hasCode(error, 'busy')) throw error;
      }
      if (backlog && (await (hasArrived ??= await arrivalTest(this.plan.table, this.#source))())) return;
      if (waits++ === 0) this.plan.log.info({}, 'Another relay is reading the log. This one stands by.');
      await pause(1000, signal);
    }
  }

  /** Resolves to whether there may be more. */
  async #prune(): Promise<boolean> {
    const { table } = this.plan;
    const { dialect, schema, run } = table.store;
    if (this.#sentSincePruning && table.mapping.own) {
      const keys = { table: sql`${schema}.outbox_keys`, key: raw('hash'), where: raw('true'), limit: KEY_ROWS };
      this.#sentSincePruning = await dialect.changeSome(run, keys);
      if (this.#sentSincePruning) return true;
    }
    return table.prune();
  }

  async #close(): Promise<void> {
    await this.plan.destination.close();
    await this.#source?.close();
  }
}
