import { hasCode, messageOf, TailraceError } from '../../change/error.ts';
import type { Batch, Positions, Reader } from '../../change/source.ts';
import { forgetCheckpoint, readCheckpoint, readStart, saveStart, type Start } from './checkpoint.ts';
import type { Plan } from './plan.ts';

export interface OpenLog {
  readonly first: Batch;
  readonly rest: AsyncIterator<Batch>;
  /** Absent if it goes on from a checkpoint. */
  readonly start?: Start;
}

/** Opens the log where the relay left off or, if that is gone and no event can be gone with it, where it can. */
export async function openLog(plan: Plan, reader: Reader): Promise<OpenLog> {
  const { table, log, drainsAfterGap } = plan;
  const { own } = table.mapping;
  const open = async (positions: Positions): Promise<OpenLog> => {
    const rest = reader.stream({ positions, tables: [] })[Symbol.asyncIterator]();
    return { first: await nextBatch(rest), rest };
  };
  const afresh: Start = { format: 1, positions: {} };
  let start = own ? undefined : await readStart(table);
  const checkpoint = start ? undefined : await readCheckpoint(table);
  let opened: OpenLog;
  try {
    opened = await open(start?.positions ?? checkpoint ?? {});
    if (checkpoint) return opened;
    start ??= afresh;
  } catch (error) {
    if (!hasCode(error, 'gap')) throw error;
    start = { ...afresh, gap: messageOf(error) };
    await (own ? forgetCheckpoint(table) : saveStart(table, start));
    opened = await open({});
  }

  // Even a relay that now stops keeps this place, so that the gap grows no wider. A first batch with changes is a slot's,
  // which begins at the same place each time.
  if (opened.first.changes.length === 0) start = { ...start, positions: opened.first.positions };
  const { gap, ...accepted } = start;
  const stops = gap !== undefined && !own && !drainsAfterGap;
  if (!own) await saveStart(table, stops ? start : accepted);
  if (stops) throw gapIn(table.name, gap);
  if (gap !== undefined) {
    const caveat = own ? '' : ' Any whose rows the application has deleted itself are lost.';
    log.warn({ table: table.name }, `${gap} The pending events are sent from the table.${caveat}`);
  }
  return { ...opened, start: accepted };
}

export async function nextBatch(batches: AsyncIterator<Batch>): Promise<Batch> {
  const next = await batches.next();
  if (next.done) throw new TailraceError('unavailable', 'The connection to the log was closed.');
  return next.value;
}

export function gapIn(table: string, reason: string): TailraceError {
  return new TailraceError(
    'gap',
    `${reason} If the application has deleted rows of ${table} meanwhile, their events are lost.`,
    {
      remedy:
        'Set "after_gap: drain" (in the library, afterGap) to send the rows that are left and go on. If the application never deletes them, leave it set.',
    },
  );
}
