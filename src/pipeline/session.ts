import { setTimeout as sleep } from 'node:timers/promises';
import type { Change } from '../change/change.ts';
import type { Claim, Records } from '../change/sink.ts';
import type { Batch, Database, Positions, Reader } from '../change/source.ts';
import { qualifiedName, type Table } from '../change/table.ts';
import { encodeRecord, hasArrived, tableRecordName } from './checkpoint.ts';
import { Delivery } from './delivery.ts';
import type { FlowOptions } from './flow-options.ts';
import { Pulse } from './pulse.ts';
import type { Age, TrackedTable } from './tracked-table.ts';
import { ViewReader } from './views/view-reader.ts';

const OTHER_LANES_POLL_MS = 250;

/** What the loops of a flow share for as long as it holds the source's lock and the sink's claim. */
export class Session {
  readonly options: FlowOptions;
  readonly reader: Reader;
  readonly claim: Claim;
  readonly signal: AbortSignal;
  readonly pulse: Pulse;
  readonly delivery: Delivery;
  /** By qualified name. */
  readonly tables: Map<string, TrackedTable> = new Map();
  /** The tables that are owed work. */
  readonly busy: Set<TrackedTable> = new Set();
  /** How far the stream has been sent. */
  positions: Positions = {};
  settled: Positions = {};
  /** The same two, as the checkpoint has them. */
  saved: { readonly positions: Positions; readonly settled: Positions } | undefined;
  /** The age of work that arises now. */
  age: Age = 0;
  #midTransaction = false;
  readonly #changed = new Map<string, TrackedTable | null>();
  readonly #byLayout = new WeakMap<Table, TrackedTable>();

  constructor(
    options: FlowOptions,
    reader: Reader,
    claim: Claim,
    ending: AbortController,
    writing: (changes: readonly Change[], written: Promise<unknown>) => void,
  ) {
    this.options = options;
    const { views } = options.sink;
    this.reader = views ? new ViewReader(reader, views, this, (error) => ending.abort(error)) : reader;
    this.claim = claim;
    this.signal = ending.signal;
    this.pulse = new Pulse(this.signal);
    this.delivery = new Delivery({
      claim,
      seesCommits: !!options.sink.seesCommits,
      pulse: this.pulse,
      signal: this.signal,
      writing,
      saved: ({ positions, settled }) => {
        this.saved = { positions, settled };
        reader.acknowledge(positions);
        this.pulse.notify();
      },
      fail: (error) => ending.abort(error),
    });
  }

  /** For the loops that run only where there is one. */
  get database(): Database {
    return this.reader.database!;
  }

  /** Quick enough to call for each change. */
  trackedOf(table: Table): TrackedTable | undefined {
    let tracked = this.#byLayout.get(table);
    if (tracked) return tracked;
    tracked = this.tables.get(qualifiedName(table));
    if (tracked) this.#byLayout.set(table, tracked);
    return tracked;
  }

  /** Has a table's state saved with the next parcel. */
  changed(tracked: TrackedTable): void {
    if (this.tables.get(qualifiedName(tracked.table)) !== tracked) return;
    this.#changed.set(tableRecordName(tracked.table), tracked);
    if (tracked.isBusy) this.busy.add(tracked);
    else this.busy.delete(tracked);
    this.pulse.notify();
  }

  forget(table: Table): void {
    this.#changed.set(tableRecordName(table), null);
  }

  /** Sends changes together with the state as it is now, so both must be brought up to date in one synchronous step. */
  send(changes: readonly Change[], upTo?: Pick<Batch, 'positions' | 'midTransaction'>, urgent?: Records): void {
    this.signal.throwIfAborted();
    if (upTo) {
      this.positions = { ...this.positions, ...upTo.positions };
      this.#midTransaction = upTo.midTransaction;
    }
    const tables: Record<string, string | null> = {};
    for (const [name, tracked] of this.#changed) tables[name] = tracked && encodeRecord(tracked.toRecord());
    this.#changed.clear();
    const { positions, settled } = this;
    this.delivery.send(changes, { tables, positions, settled, midTransaction: this.#midTransaction, urgent });
    this.pulse.notify();
  }

  /** The first table that is owed work and passes the test. */
  findBusy(test: (tracked: TrackedTable) => unknown): TrackedTable | undefined {
    for (const tracked of this.busy) if (test(tracked)) return tracked;
    return undefined;
  }

  owes(age: Age): boolean {
    return this.findBusy((tracked) => tracked.owes(age)) !== undefined;
  }

  async room(): Promise<void> {
    await this.pulse.until(() => this.delivery.hasRoom);
  }

  /** Resolves once the stream has passed all that a query has seen so far. */
  async passHead(): Promise<void> {
    const head = await this.database.head();
    await this.pulse.until(() => this.options.source.reached(this.positions, head));
  }

  /** Resolves once the checkpoint says that all that is committed now has arrived. */
  async catchUp(): Promise<void> {
    const { source } = this.options;
    const age = this.age++;
    const mark = await source.mark();
    const ours = Object.fromEntries(Object.entries(mark).filter(([lane]) => this.reader.lanes.includes(lane)));
    await this.pulse.until(() => this.saved && source.reached(this.saved.settled, ours));
    // An idle source may have no new position to give, and so no new marker.
    await this.settle(age);
    if (Object.keys(ours).length === Object.keys(mark).length) return;
    // Other processes own the other lanes.
    while (!(await hasArrived(this.options, mark)))
      await sleep(OTHER_LANES_POLL_MS, undefined, { signal: this.signal });
  }

  /** Resolves once the work up to `age` is done, and the sink's readers see all that was sent. */
  async settle(age: Age): Promise<void> {
    await this.pulse.until(() => !this.owes(age));
    await this.delivery.drain();
    await this.claim.settle?.();
  }

  /** Resolves once all that was sent so far is in the checkpoint, which for some sinks takes the next source commit. */
  async save(records: Records = {}): Promise<void> {
    await this.pulse.until(() => !this.#midTransaction);
    this.send([], undefined, records);
    await this.delivery.flush();
  }
}
