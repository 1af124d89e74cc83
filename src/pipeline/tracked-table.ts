import type { Change } from '../change/change.ts';
import type { Key } from '../change/key.ts';
import type { Target } from '../change/sink.ts';
import type { Staleness } from '../change/source.ts';
import type { Table } from '../change/table.ts';
import type { CopyProgress, TableRecord } from './checkpoint.ts';

/** When a piece of work arose, counted in markers. A marker is settled once no work from before it is left. */
export type Age = number;

export interface Copy extends CopyProgress {
  readonly age: Age;
  /** Some of it has been read, so a change with unsent cells may have slipped past it. */
  begun: boolean;
  /** For a keyless table: decides whether a streamed change goes to the sink now. Until it is set, none does. */
  admit?: (change: Change) => boolean;
  /** Too many of its changes are being held back. */
  full?: boolean;
}

export interface Observer {
  /** Gets each streamed change as it goes to the sink. */
  observe(change: Change): void;
  /** The layout or the target changed, so what was read is void. */
  spoil(): void;
  /** A view's rows with one of these values may have left it, and the stream names only those that the sink has. */
  doubt(column: number, values: ReadonlySet<string>): void;
}

/** A captured table: its layout, its target, and the work that the sink is still owed. */
export class TrackedTable {
  table: Table;
  memo: unknown;
  target: Target;
  copy: Copy | undefined;
  /** The ages of the repair that is wanted, and of the one that is under way. */
  repair: Age | undefined;
  repairing: Age | undefined;
  repairsWanted: number = 0;
  stale: string | undefined;
  /** The sink is being moved to a new layout. */
  preparing: boolean = false;
  /** The target has been written to since it said whether it was empty. */
  written: boolean = false;
  /** How many keys to look up at a time. It follows the size of the rows. */
  lookupSize: number = 64;
  readonly queue: Map<Key, Age>;
  readonly observers: Set<Observer> = new Set();

  constructor(table: Table, target: Target, saved: TableRecord | undefined) {
    this.table = table;
    this.target = target;
    this.copy = saved?.copy && { ...saved.copy, age: 0, begun: saved.copy.cursor !== undefined || !!saved.copy.ranged };
    this.repair = saved?.repair ? 0 : undefined;
    this.stale = saved?.stale;
    this.queue = new Map(saved?.queue?.map((key) => [key, 0]));
  }

  get isBusy(): boolean {
    return this.owes(Infinity);
  }

  owes(age: Age): boolean {
    const ages = [this.copy?.age, this.repair, this.repairing];
    return ages.some((own) => own !== undefined && own <= age) || this.owesKeys(age);
  }

  owesKeys(age: Age): boolean {
    for (const own of this.queue.values()) if (own <= age) return true;
    return false;
  }

  enqueue(key: Key, age: Age): void {
    this.queue.set(key, Math.min(age, this.queue.get(key) ?? age));
  }

  /** A copy takes the place of all other work, unless it only reads added rows from `cursor` on. */
  startCopy(age: Age, { cursor, missed }: Pick<Staleness, 'cursor' | 'missed'>): void {
    if (cursor !== undefined && this.table.key.length > 0) {
      if (!this.copy) this.copy = { age, cursor, begun: true, sweep: false, progress: 0, rows: 0 };
      else if (this.copy.begun) this.copy.later = [...(this.copy.later ?? []), cursor];
      return;
    }
    for (const own of [this.copy?.age, this.repair, this.repairing, ...this.queue.values()])
      age = Math.min(age, own ?? age);
    const sweep = this.written || !this.target.empty;
    const isBehind = sweep && (missed || this.copy?.isBehind || this.stale !== undefined);
    this.copy = { age, begun: false, sweep, isBehind, progress: 0, rows: 0 };
    this.repair = this.stale = undefined;
    this.queue.clear();
    this.spoil();
  }

  wantRepair(age: Age): void {
    this.repair = Math.min(age, this.repair ?? age);
    this.repairsWanted++;
  }

  spoil(): void {
    for (const observer of this.observers) observer.spoil();
  }

  toRecord(): TableRecord {
    const { table, memo, copy, stale } = this;
    return {
      table,
      memo,
      target: this.target.identity,
      copy: copy && {
        cursor: copy.cursor,
        ranged: !!copy.ranged,
        later: copy.later,
        sweep: copy.sweep,
        isBehind: copy.isBehind,
        progress: copy.progress,
        rows: copy.rows,
      },
      repair: (this.repair ?? this.repairing) !== undefined || undefined,
      queue: this.queue.size > 0 ? [...this.queue.keys()] : undefined,
      stale,
    };
  }
}
