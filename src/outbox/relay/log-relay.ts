import { setTimeout as sleep } from 'node:timers/promises';
import type { Change } from '../../change/change.ts';
import { hasCode, messageOf, TailraceError } from '../../change/error.ts';
import type { Batch, Positions, Reader, Source } from '../../change/source.ts';
import { pause, together } from '../background.ts';
import { sql } from '../sql/statement.ts';
import { forgetCheckpoint, readCheckpoint, saveCheckpoint } from './checkpoint.ts';
import { Conveyor } from './conveyor.ts';
import { Leases, RENEW_MS } from './leases.ts';
import { entryReader } from './log-entries.ts';
import type { Entry, OutboxTable } from './outbox-table.ts';
import type { Plan } from './plan.ts';
import { drainRows } from './poller.ts';

const STOP_MS = 5000;
const SAVE_MS = 1000;
/** A save is itself in the log, so when idle it would go on for ever. */
const IDLE_SAVE_MS = 10_000;

/** Relays until the signal aborts or anything fails; with `once`, until all that is committed now is sent. */
export async function relayFromLog(plan: Plan, source: Source, outer: AbortSignal, once: boolean): Promise<void> {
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
        await follow(plan, {
          source,
          reader: locked,
          signal,
          stopReading,
          goal: once ? await source.mark() : undefined,
        });
      },
      async (signal) => {
        for (await pause(RENEW_MS, signal); !signal.aborted; await pause(RENEW_MS, signal)) {
          await leases.renew();
          await takeAll();
        }
      },
    );
  } finally {
    await reader?.release(false);
    if (reader) await leases.leave();
  }
}

interface Following {
  readonly source: Source;
  readonly reader: Reader;
  readonly signal: AbortSignal;
  readonly stopReading: () => void;
  readonly goal: Positions | undefined;
}

async function follow(plan: Plan, { source, reader, signal, stopReading, goal }: Following): Promise<void> {
  const { table } = plan;
  const database = reader.database!;
  const { batches, first, resumed } = await openStream(plan, reader);
  // The table is the truth. What the log may lack is sent from there, and until this mark the log may repeat it.
  let drainedAt: Positions | undefined;
  if (!resumed) {
    await database.awaitVisible();
    if (await table.isAmbiguous()) throw unknownOrder(table);
    await drainRows(plan, await table.backlog(), signal);
    if (signal.aborted) return;
    drainedAt = await source.mark();
  }

  let settled: Positions | undefined;
  let savedAt = -Infinity;
  let sentSinceSave = false;
  const save = async (): Promise<void> => {
    if (!settled) return;
    await saveCheckpoint(table, settled);
    reader.acknowledge(settled);
    [settled, savedAt, sentSinceSave] = [undefined, performance.now(), false];
  };
  const conveyor = new Conveyor<{ commits: readonly Change[]; positions: Positions | undefined }>(plan, signal, {
    // A commit is in the log before queries see it, and a delete would then miss its rows.
    async before(tags) {
      const changes = tags.flatMap(({ commits }) => commits);
      if (changes.length > 0) await database.awaitVisible(changes);
      sentSinceSave ||= changes.length > 0;
    },
    async after(tags) {
      settled = tags.at(-1)!.positions;
      if (performance.now() - savedAt >= (sentSinceSave ? SAVE_MS : IDLE_SAVE_MS)) await save();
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
    for (let next = first; !next.done && !signal.aborted; next = await batches.next()) {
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
      await conveyor.add(entries, { commits, positions: drainedAt ? undefined : batch.positions }, unbroken);
      if (goal && !drainedAt && source.reached(batch.positions, goal)) break;
    }
  } finally {
    await conveyor.finish();
    await save();
  }
}

async function openStream(
  { table, log }: Plan,
  reader: Reader,
): Promise<{ batches: AsyncIterator<Batch>; first: IteratorResult<Batch>; resumed: boolean }> {
  const open = async (positions: Positions | undefined): ReturnType<typeof openStream> => {
    const batches = reader.stream({ positions: positions ?? {}, tables: [] })[Symbol.asyncIterator]();
    return { batches, first: await batches.next(), resumed: positions !== undefined };
  };
  try {
    return await open(await readCheckpoint(table));
  } catch (error) {
    if (!hasCode(error, 'gap')) throw error;
    const caveat = table.mapping.own ? '' : ' Any whose rows the application has deleted itself are lost.';
    log.warn({ table: table.name }, `${messageOf(error)} The pending events are sent from the table.${caveat}`);
    await forgetCheckpoint(table);
    return open(undefined);
  }
}

function unknownOrder({ name, mapping }: OutboxTable): TailraceError {
  return new TailraceError(
    'config',
    `${name} holds events that the log may lack, several to a key, and no column tells their order.`,
    {
      remedy: `Delete those that were delivered before, or set "order_by" to a column that gives the order. "order_by: ${mapping.ref.name}" sends them in the order of that key.`,
    },
  );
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
