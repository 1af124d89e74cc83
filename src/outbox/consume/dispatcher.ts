import { explain, hasCode } from '../../change/error.ts';
import { limit, type Limiter } from '../../change/limit.ts';
import { repeat } from '../background.ts';
import type { Emitter } from '../emitter.ts';
import { digest, keyHashOf, storable, type Message } from '../message.ts';
import { after, type Soon } from '../schema.ts';
import type { Verdict } from '../sql/admission.ts';
import type { Run } from '../sql/statement.ts';
import type { Store } from '../sql/store.ts';
import { inTraceOf } from '../tracing.ts';
import { hold } from './hold.ts';
import { inboxIdOf, isRecorded, pruneInbox, record } from './inbox.ts';
import { KeyQueue } from './key-queue.ts';
import { Retrier, type Letter, type RetryPolicy } from './retrier.ts';
import { diagnose, Instead, rerunFleeting, type Work } from './work.ts';

const DUE_CHECK_MS = 500;
const INBOX_RETENTION_MS = 7 * 86_400_000;
export const PRUNE_INBOX_MS = 600_000;

/** A consumer as its transports see it. */
export interface Subscription<Tx = unknown> extends Omit<RetryPolicy, 'beforeParking'> {
  readonly store: Store<Tx>;
  readonly emitter: Emitter<Tx>;
  readonly batch: number;
  readonly inboxRetentionMs: number | undefined;
  readonly aggregates: ReadonlySet<string>;
  workFor(message: Pick<Message, 'aggregate' | 'type'>): Work<Tx> | undefined;
  /** Each does what has come due, and resolves to whether there was any. */
  readonly timers: readonly (() => Promise<boolean>)[];
}

interface Delivery<Tx> {
  readonly message: Message;
  readonly work: Work<Tx>;
  readonly id: string;
  /** Names the line of dead letters that it would wait in. */
  readonly keyHash: string;
  /** It goes to the retrier untried, where each start is counted. */
  readonly suspect: boolean;
  readonly lane: AbortController;
  readonly done: () => void;
}

/** Takes one consumer's events from any transport to its handlers: once each, and each key in order. */
export class Dispatcher<Tx = unknown> {
  readonly #subscription: Subscription<Tx>;
  readonly #queue: KeyQueue<Delivery<Tx>>;
  readonly #retrier: Retrier;
  /** Shared by deliveries and retries, so that together they leave the pool some connections. */
  readonly #limited: Limiter;

  constructor(subscription: Subscription<Tx>, beforeParking?: RetryPolicy['beforeParking']) {
    const { store, concurrency, batch } = subscription;
    this.#subscription = subscription;
    this.#limited = limit(concurrency);
    // Those that wait for their turn can begin in the round trip that commits another.
    const underWay = store.adapter.pipelines && batch === 1 ? 2 * concurrency : concurrency;
    this.#queue = new KeyQueue(underWay, batch, (deliveries) => this.#settle(deliveries));
    this.#retrier = new Retrier(store, { ...subscription, beforeParking }, (letter) => this.#retry(letter));
  }

  /**
   * Resolves when each event has taken effect or is among the dead letters. Calls may overlap. An outage aborts `lane`,
   * and rejects: what was not resolved must then be delivered again, on a new lane.
   */
  async deliver(messages: readonly Message[], lane: AbortController, suspect = false): Promise<void> {
    await new Promise<void>((resolve) => {
      const deliveries: Delivery<Tx>[] = [];
      let settled = 0;
      const done = (): void => void (++settled === deliveries.length && resolve());
      for (const message of messages) {
        const work = this.#subscription.workFor(message);
        if (!work) continue;
        const id = inboxIdOf(message);
        const keyHash = work.passable ? digest(id) : keyHashOf(message);
        deliveries.push({ message, work, id, keyHash, suspect, lane, done });
      }
      if (deliveries.length === 0) resolve();
      this.#queue.add(deliveries, ({ message, work, keyHash }) => (work.passable ? keyHashOf(message) : keyHash));
    });
    lane.signal.throwIfAborted();
  }

  /**
   * For the first events that a process gets from a source, which must be acknowledged before it delivers more. If some
   * process has begun at the same place before, one of them may be what ended it.
   */
  async deliverFirst(messages: readonly Message[], lane: AbortController): Promise<void> {
    const { store, consumer } = this.#subscription;
    const first = messages.find((message) => this.#subscription.workFor(message));
    if (!first) return;
    const isNew = await record(store, store.run, consumer, `began at ${inboxIdOf(first)}`);
    await this.deliver(messages, lane, !isNew);
  }

  /** Runs the retries and timers that are due, and resolves to whether there were any. */
  async runDue(signal: AbortSignal, early = false): Promise<boolean> {
    let found = await this.#retrier.runDue(signal, early);
    for (const timer of this.#subscription.timers) found = (await timer()) || found;
    return found;
  }

  /** Keeps on doing so until the signal aborts. A timer must not wait for a slow retry, so each has its own loop. */
  async tend(signal: AbortSignal): Promise<void> {
    const { log, consumer, timers } = this.#subscription;
    const chores = [() => this.#retrier.runDue(signal), ...timers];
    await Promise.all(
      chores.map((chore) => repeat(DUE_CHECK_MS, chore, { signal, log, subject: `Consumer ${consumer}` })),
    );
  }

  /** Forgets old ids. `keepMs` is how far back the transport could still deliver from. */
  async prune(keepMs: number, signal: AbortSignal): Promise<void> {
    const { store, consumer, inboxRetentionMs = INBOX_RETENTION_MS } = this.#subscription;
    await pruneInbox(store, consumer, keepMs + inboxRetentionMs, signal);
  }

  async #settle(deliveries: readonly Delivery<Tx>[]): Promise<void> {
    const live = deliveries.filter(({ lane }) => !lane.signal.aborted);
    const atOnce =
      live.length > 1 &&
      (await this.#commit(live).then(
        () => true,
        () => false,
      ));
    for (const delivery of atOnce ? [] : live) {
      const { lane } = delivery;
      if (!lane.signal.aborted) await this.#settleOne(delivery).catch((error: unknown) => lane.abort(error));
    }
    for (const { done } of deliveries) done();
  }

  async #settleOne(delivery: Delivery<Tx>): Promise<void> {
    const { store, consumer } = this.#subscription;
    const progress = { began: false };
    try {
      await rerunFleeting<Tx>((instead) => this.#commit([delivery], instead, progress));
    } catch (error) {
      if (!progress.began || hasCode(error, 'unavailable')) throw error;
      // Perhaps only the answer to COMMIT was lost. If the database is what failed, this fails too, and no attempt is spent.
      if (await isRecorded(store, consumer, delivery.id)) return;
      const { message, keyHash } = delivery;
      const entry = await this.#retrier.sentence(message, keyHash, 1, explain(error) || 'The error has no message.');
      await store.transaction(async (_, run) => {
        if (await record(store, run, consumer, delivery.id)) await hold(store, run, consumer, entry);
      });
    }
  }

  #commit(deliveries: readonly Delivery<Tx>[], instead?: Work<Tx>, progress = { began: false }): Promise<void> {
    const { store, consumer } = this.#subscription;
    return this.#transaction(async (tx, run) => {
      const admitting = store.dialect.admit(run, store.schema, consumer, deliveries);
      const opensEarly = store.adapter.pipelines && deliveries.length === 1 && !instead && !deliveries[0]!.suspect;
      const replacement = opensEarly ? await openBeside(admitting, deliveries[0]!, tx) : instead;
      const verdicts = await admitting;
      for (const [at, { message, work, keyHash, suspect }] of deliveries.entries()) {
        if (verdicts[at] === 'repeat') continue;
        if (verdicts[at] === 'held' || suspect) {
          await hold(store, run, consumer, { message, keyHash, attempts: 0, error: null, retryInMs: 0 });
        } else {
          progress.began = true;
          await this.#handle(message, tx, replacement ?? work, at === deliveries.length - 1);
        }
      }
    });
  }

  #retry({ message, ...letter }: Letter): Promise<void> {
    const { consumer } = this.#subscription;
    return rerunFleeting<Tx>((instead) =>
      this.#transaction(async (tx, run) => {
        if (!(await letter.lock(run))) return;
        const work = instead ?? this.#subscription.workFor(message);
        if (!work) throw new Error(`Consumer ${consumer} has no handler for ${message.type} events.`);
        await this.#handle(message, tx, work, false);
        await letter.remove(run);
      }),
    );
  }

  #transaction(work: (tx: Tx, run: Run) => Promise<void>): Promise<void> {
    return this.#limited((startNext) =>
      this.#subscription.store.transaction(
        (tx, run) => work(tx, run).catch((error: unknown) => diagnose(error, run)),
        true,
        startNext,
      ),
    );
  }

  #handle(message: Message, tx: Tx, work: Work<Tx>, isLast: boolean): Promise<unknown> {
    const lineage = {
      correlation_id: storable(message.headers.correlation_id ?? message.id, 255),
      causation_id: storable(message.id, 255),
    };
    const perform = (): Soon<unknown> => after(work.open(message, tx), (act) => act(isLast));
    return inTraceOf(message.headers, () => this.#subscription.emitter.inheriting(tx, lineage, perform));
  }
}

/** Takes the work's locks in the inbox's round trip. Unless the event is new and all goes well, it starts over in turn. */
function openBeside<Tx>(admitting: Promise<Verdict[]>, { message, work }: Delivery<Tx>, tx: Tx): Soon<Work<Tx>> {
  const opening = work.open(message, tx);
  if (!(opening instanceof Promise)) return { open: () => opening };
  return Promise.allSettled([admitting, opening]).then(([admitted, opened]) => {
    if (admitted.status === 'rejected' || admitted.value[0] !== 'new' || opened.status === 'rejected')
      throw new Instead(work);
    return { open: () => opened.value };
  });
}
