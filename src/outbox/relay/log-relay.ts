import { setTimeout as sleep } from 'node:timers/promises';
import type { Change } from '../../change/change.ts';
import type { Batch, Positions, Reader, Source } from '../../change/source.ts';
import { together } from '../background.ts';
import { sql } from '../sql/statement.ts';
import { forgetStart, saveCheckpoint, saveStart } from './checkpoint.ts';
import { Conveyor } from './conveyor.ts';
import { Leases } from './leases.ts';
import { entryReader } from './log-entries.ts';
import { openLog } from './log-start.ts';
import type { Entry, OutboxTable } from './outbox-table.ts';
import type { Plan } from './plan.ts';
import { drainRows } from './poller.ts';
import { sendUnlogged } from './unlogged.ts';

const STOP_MS = 5000;
const SAVE_MS = 1000;
/** A save is itself in the log, so when idle it would go on for ever. */
const IDLE_SAVE_MS = 10_000;

/** `rewind`: it has read ahead in the log, and must be called again. */
type Outcome = 'ended' | 'rewind';

/** Relays until the signal aborts or anything fails; with `once`, until all that is committed now is sent. */
export async function relayFromLog(plan: Plan, source: Source, outer: AbortSignal, once: boolean): Promise<Outcome> {
  let outcome: Outcome = 'ended';
  const leases = new Leases(plan.table.store, plan.table.name, 'log');
  const takeAll = (): Promise<boolean> => leases.balance(() => Promise.resolve());
  const reading = new AbortController();
  const stopReading = (): void => reading.abort();
  let reader: Reader | undefined;
  try {
    outer.addEventListener('abort', stopReading);
    const locked = (reader = await source
      .lock(reading.signal)
      .finally(() => outer.removeEventListener('abort', stopReading)));
    await takeAll();
    await plan.destination.takeOver();
    await together(
      outer,
      async (signal) => {
        signal.throwIfAborted();
        signal.addEventListener('abort', stopReading);
        outcome = await follow(plan, {
          source,
          reader: locked,
          signal,
          stopReading,
          goal: once ? await source.mark() : undefined,
        });
      },
      (signal) => leases.keep(signal, takeAll),
    );
    return outcome;
  } finally {
    await reader?.release(false);
    if (reader) await leases.leave();
  }
}

interface Tag {
  readonly commits: readonly Change[];
  readonly positions: Positions | undefined;
  /** Somebody may be watching the checkpoint for it. */
  readonly awaited: boolean;
}

interface Following {
  readonly source: Source;
  readonly reader: Reader;
  readonly signal: AbortSignal;
  readonly stopReading: () => void;
  readonly goal: Positions | undefined;
}

async function follow(plan: Plan, { source, reader, signal, stopReading, goal }: Following): Promise<Outcome> {
  const { table } = plan;
  const database = reader.database!;
  const log = await openLog(plan, reader);
  let { start } = log;
  if (start && !start.drained) {
    // The table is the truth. What the log may lack is sent from there.
    await database.awaitVisible();
    if (table.mapping.own) await drainRows(plan, await table.backlog(), signal);
    else {
      const hasReadOn = await sendUnlogged(plan, { ...log, source, database }, signal);
      await saveStart(table, { ...start, drained: true });
      if (hasReadOn) return 'rewind';
    }
    if (signal.aborted) return 'ended';
  }
  // Until this mark, the log may repeat what was sent from the table.
  let drainedAt = start && (await source.mark());

  let settled: Positions | undefined;
  let savedAt = -Infinity;
  /** Whether the next save is worth more than an idle one. */
  let isWanted = false;
  const save = async (): Promise<void> => {
    if (!settled) return;
    await saveCheckpoint(table, settled);
    if (start) await forgetStart(table);
    reader.acknowledge(settled);
    [start, settled, savedAt, isWanted] = [undefined, undefined, performance.now(), false];
  };
  const conveyor = new Conveyor<Tag>(plan, signal, {
    // A commit is in the log before queries see it, and a delete would then miss its rows.
    async before(tags) {
      const changes = tags.flatMap(({ commits }) => commits);
      if (changes.length > 0) await database.awaitVisible(changes);
      isWanted ||= changes.length > 0 || tags.some(({ awaited }) => awaited);
    },
    async after(tags) {
      settled = tags.at(-1)!.positions;
      if (performance.now() - savedAt >= (isWanted ? SAVE_MS : IDLE_SAVE_MS)) await save();
    },
  });
  conveyor.failed.addEventListener('abort', stopReading);
  // What was sent is settled before the reader goes, or the next start would repeat it.
  signal.removeEventListener('abort', stopReading);
  signal.addEventListener('abort', () => {
    void Promise.race([conveyor.finish(), sleep(STOP_MS, undefined, { ref: false })]).then(stopReading, stopReading);
  });

  const entriesOf = entryReader(table.mapping);
  try {
    for (
      let next: IteratorResult<Batch> = { value: log.first };
      !next.done && !signal.aborted;
      next = await log.rest.next()
    ) {
      const batch = next.value;
      let entries = entriesOf(batch.changes);
      if (drainedAt && entries.length > 0) {
        await database.awaitVisible(batch.changes);
        entries = await withoutSent(table, entries);
      }
      const unbroken = !drainedAt;
      if (drainedAt && source.reached(batch.positions, drainedAt)) {
        drainedAt = undefined;
        // A poll relay that was still at work may have parked what we have skipped.
        await conveyor.finish();
        await plan.destination.takeOver();
      }
      const commits = batch.changes.filter(({ transaction }, at) => transaction !== batch.changes[at - 1]?.transaction);
      const awaited = batch.marker && !table.mapping.own;
      await conveyor.add(entries, { commits, positions: drainedAt ? undefined : batch.positions, awaited }, unbroken);
      if (goal && !drainedAt && source.reached(batch.positions, goal)) break;
    }
  } finally {
    await conveyor.finish();
    await save();
  }
  return 'ended';
}

async function withoutSent(table: OutboxTable, entries: Entry[]): Promise<Entry[]> {
  if (table.mapping.own) {
    const pending = await table.refsWhere(entries, table.pending);
    return entries.filter(({ ref }) => pending.has(ref));
  }
  // An application written for Debezium deletes its rows itself, so one that is gone may not have been sent.
  const published = await table.refsWhere(entries, sql`NOT (${table.pending})`);
  return entries.filter(({ ref }) => !published.has(ref));
}
