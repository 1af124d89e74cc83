import type { Change, Transaction } from '../change/change.ts';
import type { Claim, Records } from '../change/sink.ts';
import type { Positions } from '../change/source.ts';
import { encodeRecord, LANES, type LaneRecord } from './checkpoint.ts';
import type { Pulse } from './pulse.ts';

/** A sink that is not atomic gets a checkpoint this often at most. It bounds what a crash repeats. */
const SAVE_INTERVAL_MS = 100;
const IDLE_SAVE_INTERVAL_MS = 10_000;

/** How the checkpoint stands once some changes are written. */
export interface Parcel {
  /** Saved before the positions, so that a position never outruns the work that it gave rise to. */
  readonly tables: Records;
  readonly positions: Positions;
  readonly settled: Positions;
  readonly midTransaction: boolean;
  /** Saved with the positions, and at once. */
  readonly urgent?: Records | undefined;
}

interface Parts {
  readonly claim: Claim;
  readonly seesCommits: boolean;
  readonly pulse: Pulse;
  readonly signal: AbortSignal;
  /** `written` resolves when the sink has them. */
  writing(changes: readonly Change[], written: Promise<unknown>): void;
  saved(parcel: Parcel): void;
  readonly fail: (error: unknown) => void;
}

/** Writes parcels in order, saves the checkpoint of the unbroken prefix that was written, and only then reports it. */
export class Delivery {
  readonly #parts: Parts;
  /** Resolves once the last step has started, and once the last parcel has been written. */
  #started: Promise<void> = Promise.resolve();
  #written: Promise<void> = Promise.resolve();
  #saved: Promise<void> = Promise.resolve();
  #pending = 0;
  #writing = 0;
  #inTransaction = false;

  #last: Parcel | undefined;
  #tables: Record<string, string | null> = {};
  #urgent: Record<string, string | null> = {};
  #committedAt: number | undefined;
  #unsaved = false;
  #dueAt = Infinity;
  #savedAt = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(parts: Parts) {
    this.#parts = parts;
    parts.signal.addEventListener('abort', () => clearTimeout(this.#timer));
  }

  /** Whether a parcel would go out at once. While it would not, the next batch grows. */
  get hasRoom(): boolean {
    return this.#pending < this.#parts.claim.concurrency;
  }

  send(changes: readonly Change[], parcel: Parcel): void {
    const { claim, pulse, seesCommits } = this.#parts;
    const { midTransaction } = parcel;
    const writes = changes.length > 0 || (seesCommits && this.#inTransaction && !midTransaction);
    this.#inTransaction = midTransaction;
    this.#pending++;
    void this.#step(async () => {
      await pulse.until(() => this.#writing < claim.concurrency);
      const write = writes ? claim.write(changes, midTransaction) : undefined;
      if (write) this.#parts.writing(changes, write);
      this.#follow(write, parcel, changes.at(-1)?.transaction);
    });
  }

  /** Runs `work` after the writes so far, and before any later one. */
  alone<T>(work: () => Promise<T>): Promise<T> {
    return this.#step(() => this.#hurry().then(work));
  }

  /** Resolves once the parcels so far are written. */
  async drain(): Promise<void> {
    await this.#started;
    await this.#hurry();
  }

  /** Resolves once the parcels so far are written, and saved as far as they can be. */
  async flush(): Promise<void> {
    await this.drain();
    await this.#step(async () => void this.#save());
    await this.#saved;
  }

  #step<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#started.then(() => {
      this.#parts.signal.throwIfAborted();
      return work();
    });
    this.#started = result.then(() => {});
    this.#started.catch(this.#parts.fail);
    return result;
  }

  #hurry(): Promise<void> {
    if (this.#writing > 0) this.#parts.claim.hurry?.();
    return this.#written;
  }

  /** Holds on to none of the changes, as a sink may take its time over many writes. */
  #follow(write: Promise<void> | undefined, parcel: Parcel, last: Transaction | undefined): void {
    const { claim, pulse, fail } = this.#parts;
    this.#writing++;
    const commit = claim.atomic && this.#note(parcel, last);
    this.#written = Promise.all([this.#written, write, commit]).then(() => {
      if (!claim.atomic) void this.#note(parcel, last);
      this.#writing--;
      this.#pending--;
      pulse.notify();
    });
    this.#written.catch(fail);
  }

  /** Makes a parcel part of the next checkpoint, and sees that it gets saved. */
  #note(parcel: Parcel, last: Transaction | undefined): Promise<void> | undefined {
    const { claim } = this.#parts;
    Object.assign(this.#tables, parcel.tables);
    Object.assign(this.#urgent, parcel.urgent);
    if (last?.id) this.#committedAt = Math.floor(last.time / 1000);
    this.#last = parcel;
    this.#unsaved = true;

    const idle = !last && Object.keys(parcel.tables).length === 0;
    const interval = parcel.urgent ? 0 : idle ? IDLE_SAVE_INTERVAL_MS : claim.atomic ? 0 : SAVE_INTERVAL_MS;
    const dueAt = Math.min(this.#dueAt, this.#savedAt + interval);
    const sooner = dueAt < this.#dueAt;
    this.#dueAt = dueAt;
    if (dueAt <= performance.now()) return this.#save();
    if (sooner) {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => void this.#save(), dueAt - performance.now());
    }
    return undefined;
  }

  /** An atomic save goes in line with the writes. Any other waits for the one before it, and then takes the latest. */
  #save(): Promise<void> {
    if (this.#parts.claim.atomic) this.#saved = Promise.all([this.#saved, this.#saveNow()]).then(() => {});
    else this.#saved = this.#saved.then(() => this.#saveNow());
    this.#saved.catch(this.#parts.fail);
    return this.#saved;
  }

  async #saveNow(): Promise<void> {
    const { claim, seesCommits, signal } = this.#parts;
    const parcel = this.#last;
    if (!parcel || !this.#unsaved || (parcel.midTransaction && (claim.atomic || seesCommits))) return;
    const tables = this.#tables;
    const rest = { ...this.#laneRecords(parcel), ...this.#urgent };
    clearTimeout(this.#timer);
    this.#tables = {};
    this.#urgent = {};
    this.#unsaved = false;
    this.#dueAt = Infinity;
    this.#savedAt = performance.now();

    for (const records of claim.atomic ? [{ ...tables, ...rest }] : [tables, rest]) {
      signal.throwIfAborted();
      if (Object.keys(records).length > 0) await claim.save(records);
    }
    this.#parts.saved(parcel);
  }

  #laneRecords({ positions, settled }: Parcel): Records {
    const times = { savedAt: Date.now(), committedAt: this.#committedAt };
    return Object.fromEntries(
      Object.entries(positions).map(([lane, position]) => [
        LANES + lane,
        encodeRecord({ position, settled: settled[lane], ...times } satisfies LaneRecord),
      ]),
    );
  }
}
