import { copyTransaction, stateChange, type Change } from '../change/change.ts';
import { keyOf, keyRow, type Key } from '../change/key.ts';
import type { Row } from '../change/row.ts';
import type { Table } from '../change/table.ts';
import { HeldChanges } from './held-changes.ts';
import { overlay, type Overlaid } from './overlay.ts';
import type { Session } from './session.ts';
import type { Observer, TrackedTable } from './tracked-table.ts';

/** Records a table's streamed changes from before a read until the stream has passed it. */
export class Window implements Observer {
  readonly table: Table;
  readonly #session: Session;
  readonly #tracked: TrackedTable;
  readonly #doubts: ((row: Row) => boolean)[] = [];
  #held: HeldChanges | undefined = new HeldChanges();

  private constructor(session: Session, tracked: TrackedTable) {
    this.#session = session;
    this.#tracked = tracked;
    this.table = tracked.table;
    tracked.observers.add(this);
  }

  /** Once this resolves, whatever a read misses is among the recorded changes. */
  static async open(session: Session, tracked: TrackedTable): Promise<Window> {
    const window = new Window(session, tracked);
    await session.database.awaitVisible();
    return window;
  }

  observe(change: Change): void {
    this.#held?.add(change);
    // The stream is far behind. By the time it has passed this read, the next one will fit.
    if (this.#held?.isFull) this.spoil();
  }

  doubt(column: number, values: ReadonlySet<string>): void {
    // A join may take no notice of letter case.
    const folded = new Set<unknown>(Array.from(values, (value) => value.toLowerCase()));
    this.#doubts.push((row) => folded.has(row.text(column)?.toLowerCase()));
  }

  spoil(): void {
    this.#held = undefined;
    this.#tracked.observers.delete(this);
  }

  /**
   * Waits for the stream to pass the read, then sends its rows, and deletes for the asked keys that have none. `record`
   * notes the progress that goes with them. Returns false, having sent nothing, if the read must be made again.
   */
  async send(
    read: { rows: readonly Row[]; outdated: boolean; keys?: readonly Key[] },
    record: (sent: Overlaid) => void,
    turn: Promise<boolean> = Promise.resolve(true),
  ): Promise<boolean> {
    const session = this.#session;
    const tracked = this.#tracked;
    const [, inOrder] = await Promise.all([session.passHead(), turn]);
    await session.room();
    const held = this.#held;
    this.spoil();
    if (!held || !inOrder || read.outdated || tracked.preparing) return false;

    const { table } = this;
    const result = overlay(table, read.rows, read.keys ?? [], held.changes);
    const transaction = copyTransaction();
    // Deletes go first, as a sink may take two spellings of a key for one.
    const deletes = result.absent.map((key, at) => stateChange('delete', table, keyRow(table, key), transaction, at));
    record(result);
    const reads = this.#undoubted(result.rows, read.rows).map((row, at) =>
      stateChange('read', table, row, transaction, deletes.length + at),
    );
    tracked.written ||= deletes.length + reads.length > 0;
    session.changed(tracked);
    session.send(deletes.concat(reads));
    return true;
  }

  /** Queues the keys of the rows that are still as they were read, and in doubt. Returns the others. */
  #undoubted(rows: readonly Row[], read: readonly Row[]): readonly Row[] {
    const doubted = new Set(this.#doubts.flatMap((test) => read.filter(test)));
    if (doubted.size === 0) return rows;
    for (const row of rows) if (doubted.has(row)) this.#tracked.enqueue(keyOf(this.table, row), 0);
    return rows.filter((row) => !doubted.has(row));
  }
}
