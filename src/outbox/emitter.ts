import { randomUUID } from 'node:crypto';
import { TailraceError } from '../change/error.ts';
import type { Event } from './event.ts';
import { isStorable, type Draft, type Headers } from './message.ts';
import { after, type Soon } from './schema.ts';
import type { Along } from './sql/dialect.ts';
import { isMissingTable } from './sql/error-code.ts';
import { notMigrated } from './sql/migrate.ts';
import type { Store } from './sql/store.ts';
import { traceHeaders } from './tracing.ts';

export const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
/** Leaves room for a record's framing within Kafka's default limit. */
const DEFAULT_MAX_BYTES = 1_000_000;
const MAX_KEY_LENGTH = 255;
/** Once escaped and encoded, this still fits the smallest default packet, MariaDB's. */
const STATEMENT_BYTES = 2_000_000;

export type Events = Event | readonly Event[];

/** For a transaction that is known to be open. */
export interface Company {
  readonly along?: Along | undefined;
  /** Nothing follows in the transaction, which may commit with these events. */
  readonly isLast?: boolean;
}

/** Writes events in the caller's transaction. */
export class Emitter<Tx> {
  /** Called when events were written. Their commit is still to come. */
  readonly listeners = new Set<() => void>();
  readonly #store: Store<Tx>;
  readonly #maxBytes: number;
  readonly #underWay = new WeakMap<object, Promise<unknown>>();
  readonly #rollbacks = new WeakMap<object, number>();
  readonly #inherited = new WeakMap<object, Headers>();

  constructor(store: Store<Tx>, maxBytes: number = DEFAULT_MAX_BYTES) {
    this.#store = store;
    this.#maxBytes = maxBytes;
  }

  /** Adds `headers` to all that `work` emits in `tx`. */
  async inheriting<Result>(tx: Tx, headers: Headers, work: () => Soon<Result>): Promise<Result> {
    const outer = this.inherited(tx) ?? {};
    this.#inherited.set(tx as object, headers);
    try {
      const result = await work();
      // An emit that the handler did not await still belongs to this transaction.
      await this.#underWay.get(tx as object);
      return result;
    } catch (error) {
      this.abandon(tx);
      throw error;
    } finally {
      this.#inherited.set(tx as object, outer);
    }
  }

  /** Before a rollback, stops the emits that are under way, which could write in the connection's next transaction. */
  abandon(tx: Tx): void {
    this.#rollbacks.set(tx as object, (this.#rollbacks.get(tx as object) ?? 0) + 1);
    this.#underWay.delete(tx as object);
  }

  /** An `emit` for the work that `inheriting` is running now. Afterwards, `tx` may stand for another transaction. */
  boundTo(tx: Tx): (events: Events) => Promise<string[]> {
    const headers = this.inherited(tx);
    return (events) => (this.inherited(tx) === headers ? this.emit(tx, events) : Promise.reject(noTransaction()));
  }

  inherited(tx: Tx): Headers | undefined {
    return this.#inherited.get(tx as object);
  }

  requireTransaction(tx: Tx): void {
    if (Object(tx) !== tx || !this.#store.adapter.isTransaction(tx)) throw noTransaction();
  }

  /** Asks the database too, for those who write before they emit. */
  async proveTransaction(tx: Tx): Promise<void> {
    if (!this.#store.hasOpen(tx)) await this.#insert(tx, []);
  }

  /** Resolves to the events' ids, or to none if an INSERT that went along found its key taken. */
  async emit(tx: Tx, events: Events, company: Company = {}): Promise<string[]> {
    this.requireTransaction(tx);
    const headers = { ...traceHeaders(), ...this.inherited(tx) };
    const rollbacks = this.#rollbacks.get(tx as object);
    const write = (): Soon<string[]> => {
      const drafts = (Array.isArray(events) ? (events as Event[]) : [events as Event]).map((event) =>
        this.#draft(event, headers),
      );
      const waits = drafts.some((draft) => draft instanceof Promise);
      // oxlint-disable-next-line typescript/await-thenable
      return after(waits ? Promise.all(drafts) : (drafts as Draft[]), (ready) =>
        this.#write(tx, ready, company, rollbacks),
      );
    };
    // Calls that overlap keep their order.
    const earlier = this.#underWay.get(tx as object);
    const written = Promise.resolve(earlier ? earlier.then(write) : write());
    this.#underWay.set(tx as object, written);
    try {
      return await written;
    } finally {
      if (this.#underWay.get(tx as object) === written) this.#underWay.delete(tx as object);
    }
  }

  #draft(event: Event, common: Headers): Soon<Draft> {
    if (typeof event?.encode !== 'function') {
      throw new TailraceError('usage', 'emit takes events, made by calling their definition: OrderPlaced({ ... }).');
    }
    const { type, aggregate, id = randomUUID() } = event;
    const refuse = (reason: string): never => {
      throw new TailraceError('rejected', `Invalid ${type} event: ${reason}.`);
    };
    if (!UUID.test(id)) refuse('its id is not a UUID');
    const entries = Object.entries({ ...common, ...event.headers });
    for (const [name, value] of entries) {
      if (name === 'id' || name === 'type') refuse(`the header "${name}" is Tailrace's own`);
      if (typeof value !== 'string' || !isStorable(`${name} ${value}`))
        refuse(`the header "${name}" is not plain text`);
    }
    const headers = entries.length > 0 ? JSON.stringify(Object.fromEntries(entries)) : null;

    return after(event.encode(), ({ key = id, payload }) => {
      if (key.length > MAX_KEY_LENGTH || !isStorable(key))
        refuse(`its key is not plain text of ${MAX_KEY_LENGTH} characters at most`);
      const size = Buffer.byteLength(payload) + Buffer.byteLength(key + type + (headers ?? ''));
      if (size > this.#maxBytes) {
        throw new TailraceError('limit', `This ${type} event has ${size} bytes, and the limit is ${this.#maxBytes}.`, {
          remedy: 'Send a reference to the data, or raise maxEventBytes along with the limit of the topic.',
        });
      }
      const isText = typeof payload === 'string';
      const [text, hex] = isText ? [payload, null] : [null, Buffer.from(payload).toString('hex')];
      return { id: id.toLowerCase(), aggregate, key, type, text, hex, headers };
    });
  }

  async #write(tx: Tx, drafts: Draft[], { along, isLast }: Company, rollbacks?: number): Promise<string[]> {
    if (drafts.length === 0) return [];
    const loads = statementLoads(drafts);
    for (const [at, load] of loads.entries()) {
      if (this.#rollbacks.get(tx as object) !== rollbacks) throw noTransaction();
      const company = { along: at === 0 ? along : undefined, isLast: isLast && at === loads.length - 1 };
      if (!(await this.#insert(tx, load, company))) return [];
    }
    for (const listener of this.listeners) listener();
    return drafts.map((draft) => draft.id);
  }

  async #insert(tx: Tx, drafts: readonly Draft[], { along, isLast }: Company = {}): Promise<boolean> {
    const store = this.#store;
    this.requireTransaction(tx);
    try {
      const emission = await store.dialect.emit(store.within(tx, isLast), store.schema, drafts, along);
      if (emission === 'no transaction') throw noTransaction();
      return emission === 'written';
    } catch (error) {
      throw isMissingTable(error) ? notMigrated(store, error) : error;
    }
  }
}

function noTransaction(): TailraceError {
  return new TailraceError('usage', 'An event needs an open transaction, and this is a pool or a finished one.', {
    remedy: 'Pass the transaction that writes your data, and await the call before that transaction ends.',
  });
}

function statementLoads(drafts: readonly Draft[]): (readonly Draft[])[] {
  const sizeOf = ({ text, hex, headers, key }: Draft): number =>
    Buffer.byteLength(text ?? hex!) + (headers?.length ?? 0) + key.length + 150;
  if (drafts.length === 1 || drafts.reduce((sum, draft) => sum + sizeOf(draft), 0) <= STATEMENT_BYTES) return [drafts];

  // One statement locks its keys in order, and so must several. The sort is stable, so each key keeps its order.
  const lockOf = ({ aggregate, key }: Draft): string => `${aggregate}:${key}`;
  const loads: Draft[][] = [];
  let room = 0;
  for (const draft of drafts.toSorted((a, b) => Number(lockOf(a) > lockOf(b)) - Number(lockOf(a) < lockOf(b)))) {
    if (sizeOf(draft) > room) {
      loads.push([]);
      room = STATEMENT_BYTES;
    }
    loads.at(-1)!.push(draft);
    room -= sizeOf(draft);
  }
  return loads;
}
