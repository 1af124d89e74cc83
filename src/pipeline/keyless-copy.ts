import { copyTransaction, stateChange, type Change } from '../change/change.ts';
import { HeldChanges } from './held-changes.ts';
import { Pace } from './pace.ts';
import type { Session } from './session.ts';
import type { Copy, TrackedTable } from './tracked-table.ts';

/**
 * Rows without a key cannot be matched to changes, so they come from one snapshot, followed by just the changes that it
 * does not show. Nothing of this is saved until the stream has passed the snapshot: after a crash, it starts over.
 */
export async function copyKeyless(session: Session, tracked: TrackedTable, copy: Copy): Promise<boolean> {
  const { table } = tracked;
  const held = new HeldChanges();
  copy.rows = 0;
  const hold = (change: Change): boolean => {
    held.add(change);
    copy.full = held.isFull;
    return false;
  };
  copy.admit = hold;
  const stands = (): boolean => tracked.copy === copy && tracked.table === table && !tracked.preparing;

  const snapshot = await session.database.snapshot(table);
  try {
    if (snapshot.outdated || !stands()) return false;
    const transaction = copyTransaction();
    const pace = new Pace(session);
    if (tracked.written || !tracked.target.empty)
      session.send([stateChange('truncate', table, undefined, transaction, 0)]);
    tracked.written = true;
    for await (const rows of snapshot.rows) {
      await session.room();
      if (!stands()) return false;
      session.send(rows.map((row) => stateChange('read', table, row, transaction, ++copy.rows)));
      await pace.after(rows.length);
    }
    if (!stands()) return false;
    copy.admit = (change) => !snapshot.includes(change);
    session.send(held.changes.filter(copy.admit));
  } finally {
    // Changes that went on piling up for an attempt that has failed would stall the stream.
    if (copy.admit === hold) delete copy.admit;
    copy.full = false;
    session.pulse.notify();
    await snapshot.close();
  }
  await session.passHead();
  return true;
}
