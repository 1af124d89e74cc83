import { setImmediate as yieldToLoop, setTimeout as sleep } from 'node:timers/promises';
import type { Change } from '../change/change.ts';
import { changesKey, describeKey, keyOf, keyRow, type Key } from '../change/key.ts';
import type { Row } from '../change/row.ts';
import { qualifiedName, type Table } from '../change/table.ts';
import { Fact, Ledger, type Difference } from './ledger.ts';
import { copyAgain } from './news.ts';
import { beforeRetry, Pace } from './pace.ts';
import { lookUpSome } from './reread.ts';
import type { Session } from './session.ts';
import type { Age, Observer, TrackedTable } from './tracked-table.ts';

export interface TableReport {
  readonly table: string;
  rows: number;
  missing: number;
  stale: number;
  surplus: number;
  /** Rows that the target lacks, and may have dropped by age. */
  unknown: number;
  /** The first few differences. */
  readonly examples: { kind: Difference['kind']; key: string; columns: readonly string[] }[];
}

const MAX_EXAMPLES = 20;
/** A repair waits while this many keys are queued. */
const MAX_QUEUED_REPAIRS = 8192;
const MAX_PATCHED_KEYS = 50_000;
const MIN_REPAIR_PAUSE_MS = 250;

/**
 * Compares a table with what the sink holds, while the stream goes on. Each side is read at its own pace; a cell that the
 * stream sets meanwhile is right by that very fact, and is left out. With `repairAge`, the keys that differ are queued.
 */
export async function compare(
  session: Session,
  tracked: TrackedTable,
  repairAge?: Age,
): Promise<TableReport | undefined> {
  const name = qualifiedName(tracked.table);
  for (;;) {
    await session.pulse.until(() => !tracked.copy);
    // A change from before some DDL does not make its row right, so the backlog must not be observed.
    await session.passHead();
    // Nor does a key that was queued meanwhile, as its lookup may have had such a change laid over it.
    const age = session.age++;
    await session.pulse.until(() => !tracked.owesKeys(age));
    if (session.tables.get(name) !== tracked) return undefined;
    if (tracked.copy) continue;
    const comparison = new Comparison(session, tracked);
    try {
      const report = (await comparison.read()) && (await comparison.judge(repairAge));
      if (report) return report;
    } finally {
      comparison.close();
    }
    await beforeRetry(session);
  }
}

/** Sweeps and automatic repairs. A pause as long as the last one took keeps a run of them from hogging the source. */
export async function repairTables(session: Session): Promise<never> {
  for (;;) {
    const tracked = await session.pulse.until(() => session.findBusy((one) => one.repair !== undefined && !one.copy));
    const startedAt = performance.now();
    tracked.repairing = tracked.repair;
    tracked.repair = undefined;
    session.busy.delete(tracked);
    session.busy.add(tracked);
    await compare(session, tracked, tracked.repairing);
    tracked.repairing = undefined;
    session.changed(tracked);
    session.send([]);
    if (tracked.repair === undefined) continue;
    await sleep(Math.max(performance.now() - startedAt, MIN_REPAIR_PAUSE_MS), undefined, { signal: session.signal });
  }
}

class Comparison implements Observer {
  readonly #session: Session;
  readonly #tracked: TrackedTable;
  readonly #table: Table;
  readonly #ledger: Ledger;
  readonly #patched = new Set<Key>();
  #spoiled = false;
  #isRead = false;
  #rows = 0;

  constructor(session: Session, tracked: TrackedTable) {
    this.#session = session;
    this.#tracked = tracked;
    this.#table = tracked.table;
    this.#ledger = new Ledger(this.#table);
    for (const key of tracked.queue.keys()) this.#ledger.note(Fact.rewritten, keyRow(this.#table, key));
    tracked.observers.add(this);
  }

  observe(change: Change): void {
    if (this.#isRead) return;
    const { before, after } = change;
    if (change.op === 'truncate') return this.spoil();
    const replaces = change.op !== 'update' || this.#table.key.length === 0 || changesKey(change);
    const patches = !replaces && this.#session.options.sink.unsent === 'keep' && !after!.isWhole();
    if (before && replaces) this.#ledger.note(Fact.rewritten, before);
    if (after) this.#ledger.note(patches ? Fact.patched : Fact.rewritten, after);
    if (patches && this.#patched.size < MAX_PATCHED_KEYS) this.#patched.add(keyOf(this.#table, after!));
  }

  doubt(column: number, values: ReadonlySet<string>): void {
    if (!this.#isRead) this.#ledger.excuse(column, values);
  }

  spoil(): void {
    this.#spoiled = true;
    this.#tracked.observers.delete(this);
  }

  /** Returns false if it must be done again. */
  async read(): Promise<boolean> {
    const session = this.#session;
    await Promise.all([session.database.awaitVisible(), session.save()]);
    await Promise.all([this.#readSource(), this.#readSink()]);
    await session.passHead();
    if (this.#patched.size > 0) await this.#readPatched();
    this.#isRead = true;
    return !this.#spoiled;
  }

  /** Returns nothing if a repair must be done again, as the keys that it found may no longer be the table's. */
  async judge(repairAge: Age | undefined): Promise<TableReport | undefined> {
    const table = this.#table;
    const counts = { rows: this.#rows, missing: 0, stale: 0, surplus: 0, unknown: 0 };
    const report: TableReport = { table: qualifiedName(table), ...counts, examples: [] };
    for (const found of this.#ledger.differences()) {
      const differences = found.filter(({ kind }) => kind !== 'missing' || !this.#tracked.target.forgetful);
      report.unknown += found.length - differences.length;
      for (const { kind, key, columns } of differences) {
        report[kind]++;
        if (report.examples.length < MAX_EXAMPLES)
          report.examples.push({ kind, key: describeKey(table, key), columns });
      }
      if (repairAge !== undefined && table.key.length > 0 && !(await this.#repair(differences, repairAge)))
        return undefined;
      await yieldToLoop();
    }
    if (repairAge !== undefined && table.key.length === 0 && report.examples.length > 0) {
      if (this.#spoiled) return undefined;
      copyAgain(this.#session, this.#tracked, { reason: 'it differs, and has no key' });
    }
    return report;
  }

  close(): void {
    this.spoil();
    this.#ledger.close();
  }

  async #repair(differences: readonly Difference[], age: Age): Promise<boolean> {
    const session = this.#session;
    const tracked = this.#tracked;
    for (const { key } of differences) {
      if (tracked.queue.size >= MAX_QUEUED_REPAIRS) {
        session.changed(tracked);
        await session.pulse.until(() => tracked.queue.size < MAX_QUEUED_REPAIRS);
      }
      if (this.#spoiled) return false;
      tracked.enqueue(key, age);
    }
    if (differences.length > 0) session.changed(tracked);
    return true;
  }

  async #readSource(): Promise<void> {
    const { database } = this.#session;
    const pace = new Pace(this.#session);
    const take = async ({ rows, outdated }: { rows: readonly Row[]; outdated: boolean }): Promise<void> => {
      if (outdated) this.spoil();
      if (!this.#spoiled) for (const row of rows) this.#ledger.note(Fact.inSource, row);
      this.#rows += rows.length;
      await pace.after(rows.length);
    };

    if (this.#table.key.length === 0) {
      const snapshot = await database.snapshot(this.#table);
      try {
        if (snapshot.outdated) this.spoil();
        for await (const rows of snapshot.rows) await take({ rows, outdated: false });
      } finally {
        await snapshot.close();
      }
      return;
    }
    let cursor: string | undefined;
    do {
      const chunk = await database.readChunk(this.#table, cursor, pace.chunkBytes);
      await take(chunk);
      cursor = chunk.next;
    } while (cursor !== undefined && !this.#spoiled);
  }

  /** An update may have moved its row out of the scan's way, and the cells that it left alone must still be checked. */
  async #readPatched(): Promise<void> {
    for (const waiting = [...this.#patched]; waiting.length > 0 && !this.#spoiled;) {
      const { keys, rows, outdated } = await lookUpSome(this.#session, this.#tracked, waiting);
      if (outdated) this.spoil();
      if (!this.#spoiled) for (const row of rows) this.#ledger.note(Fact.inSource, row);
      waiting.splice(0, keys.length);
    }
    await this.#session.passHead();
  }

  async #readSink(): Promise<void> {
    try {
      for await (const changes of this.#session.claim.readBack!(this.#table)) {
        if (this.#spoiled) return;
        for (const { before, after } of changes)
          this.#ledger.note(after ? Fact.inSink : Fact.deletedInSink, (after ?? before)!);
      }
    } catch (error) {
      // The target was altered under the read.
      if (!this.#spoiled && !this.#tracked.preparing) throw error;
      this.spoil();
    }
  }
}
