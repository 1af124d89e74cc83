import type { Change } from '../change/change.ts';
import { TailraceError } from '../change/error.ts';
import { changesKey, keyOf } from '../change/key.ts';
import { qualifiedName, type Table } from '../change/table.ts';
import { copyAgain } from './news.ts';
import type { Session } from './session.ts';
import type { TrackedTable } from './tracked-table.ts';

/** The queue is saved with each checkpoint. Past this, copying the table is cheaper. */
const MAX_QUEUED_KEYS = 50_000;

/** Shows streamed changes to the backfill, queues the keys that they leave incomplete, and returns what the sink gets. */
export function admit(session: Session, changes: readonly Change[]): Change[] {
  const { unsent, holds } = session.options.sink;
  const queues = unsent !== 'reread' && holds !== 'nothing' && session.reader.database !== undefined;
  const admitted: Change[] = [];
  const queued = new Set<TrackedTable>();
  let table: Table | undefined;
  let tracked: TrackedTable | undefined;

  for (const change of changes) {
    if (change.table !== table) tracked = session.trackedOf((table = change.table));
    if (!tracked) {
      admitted.push(change);
      continue;
    }
    if (tracked.copy && table!.key.length === 0 && !tracked.copy.admit?.(change)) continue;
    if (tracked.observers.size > 0) for (const observer of tracked.observers) observer.observe(change);
    tracked.written = true;

    if (change.op === 'truncate' && !tracked.target.truncates) {
      sweep(session, tracked);
    } else if (!queues || !change.after || table!.key.length === 0 || change.after.isWhole()) {
      admitted.push(change);
    } else {
      const isQueued = queueKey(session, tracked, change);
      if (isQueued) queued.add(tracked);
      const isStale = tracked.copy?.isBehind && (isQueued || !tracked.copy.begun);
      if (unsent === 'keep' && !isStale) admitted.push(change);
      else if (changesKey(change)) admitted.push({ ...change, op: 'delete', after: undefined });
    }
  }

  for (const one of queued) {
    if (one.queue.size > MAX_QUEUED_KEYS) copyAgain(session, one, { reason: 'many of its rows must be read again' });
    session.changed(one);
  }
  return admitted;
}

/**
 * While ranges remain, the row may have moved into one that is done. After that, a sink that keeps what it has lacks a
 * row only if it came from a key that is still queued. Queueing any other would let a busy row keep the copy going.
 */
function queueKey(session: Session, tracked: TrackedTable, change: Change): boolean {
  const { copy, queue } = tracked;
  if (copy && !copy.begun) return false;
  const { table, before, after } = change;
  const inherited = copy && !copy.ranged ? copy.age : queue.get(keyOf(table, before ?? after!));
  if (inherited === undefined && session.options.sink.unsent === 'keep') return false;
  tracked.enqueue(keyOf(table, after!), inherited ?? session.age);
  return true;
}

function sweep(session: Session, tracked: TrackedTable): void {
  if (!session.claim.readBack || !session.reader.database) {
    throw new TailraceError(
      'rejected',
      `${qualifiedName(tracked.table)} was truncated, and this sink cannot find the rows to delete.`,
      {
        remedy: 'Feed the sink from the database itself.',
      },
    );
  }
  tracked.wantRepair(session.age);
  session.changed(tracked);
}
