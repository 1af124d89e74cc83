import type { Entry } from './outbox-table.ts';
import type { Plan } from './plan.ts';

/** Sent rows wait this long for others to be removed with, unless there are enough already. */
const LINGER_MS = 50;
const ENOUGH_ROWS = 1000;
/** How many removals may wait their turn before sending waits too. */
const MAX_REMOVALS = 2;

/** Steps around the removal of rows, which get the tags of their batches. */
export interface Steps<Tag> {
  readonly before?: (tags: readonly Tag[]) => Promise<void>;
  readonly after?: (tags: readonly Tag[]) => Promise<void>;
}

type Route = Pick<Plan, 'table' | 'destination' | 'onSent'>;

/** Sends batches in order and settles them in order, one step beside the other. After a failure, nothing more moves. */
export class Conveyor<Tag = void> {
  readonly #failure = new AbortController();
  /** Aborts with the first failure, for a caller that is waiting for something else. */
  readonly failed: AbortSignal = this.#failure.signal;
  readonly #route: Route;
  readonly #signal: AbortSignal;
  readonly #steps: Steps<Tag>;
  #sending: Promise<void> = Promise.resolve();
  /** Resolves to false once one has failed. */
  #removing: Promise<boolean> = Promise.resolve(true);
  #removals = 0;
  #sent = { refs: [] as string[], tags: [] as Tag[] };
  #lingering: NodeJS.Timeout | undefined;

  constructor(route: Route, signal: AbortSignal, steps: Steps<Tag> = {}) {
    this.#route = route;
    this.#signal = signal;
    this.#steps = steps;
  }

  /** Resolves when the batch is on its way. One call at a time. */
  async add(entries: readonly Entry[], tag: Tag, unbroken = false): Promise<void> {
    await this.#sending;
    if (!this.#route.destination.overlaps) await this.finish();
    else if (this.#removals > MAX_REMOVALS) await this.#removing;
    this.failed.throwIfAborted();
    this.#sending = this.#send(entries, tag, unbroken).catch((error: unknown) => this.#failure.abort(error));
  }

  /** Resolves when all that was added is settled. Rejects only once nothing is under way. */
  async finish(): Promise<void> {
    await this.#sending;
    this.#removeSent();
    await this.#removing;
    this.failed.throwIfAborted();
  }

  async #send(entries: readonly Entry[], tag: Tag, unbroken: boolean): Promise<void> {
    if (entries.length > 0) await this.#route.destination.send(entries, this.#signal, unbroken);
    this.#route.onSent?.(entries.length);
    for (const { ref } of entries) this.#sent.refs.push(ref);
    this.#sent.tags.push(tag);
    if (this.#sent.refs.length >= ENOUGH_ROWS) this.#removeSent();
    else this.#lingering ??= setTimeout(() => this.#removeSent(), LINGER_MS);
  }

  #removeSent(): void {
    clearTimeout(this.#lingering);
    this.#lingering = undefined;
    const { refs, tags } = this.#sent;
    if (tags.length === 0) return;
    this.#sent = { refs: [], tags: [] };
    this.#removals++;
    this.#removing = this.#removing
      .then((intact) => intact && this.#remove(refs, tags))
      .finally(() => this.#removals--);
  }

  async #remove(refs: readonly string[], tags: readonly Tag[]): Promise<boolean> {
    try {
      await this.#steps.before?.(tags);
      await this.#route.table.settle(refs);
      await this.#steps.after?.(tags);
      return true;
    } catch (error) {
      this.#failure.abort(error);
      return false;
    }
  }
}
