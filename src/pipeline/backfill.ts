import { qualifiedName, type Table } from '../change/table.ts';
import { copyKeyless } from './keyless-copy.ts';
import { beforeRetry, Pace } from './pace.ts';
import { lookUpSome } from './reread.ts';
import type { Session } from './session.ts';
import type { Copy, TrackedTable } from './tracked-table.ts';
import { Window } from './window.ts';

/** Copies the tables that need it, one after the other. */
export async function copyTables(session: Session): Promise<never> {
  /** The copies, and their layouts, that were due when the stream last set out to pass the head. */
  const cleared = new WeakMap<Copy, Table>();
  for (;;) {
    const tracked = await session.pulse.until(() => session.findBusy((one) => one.copy));
    const copy = tracked.copy!;
    const keyed = tracked.table.key.length > 0;
    if (keyed && cleared.get(copy) !== tracked.table) {
      for (const one of session.busy) if (one.copy) cleared.set(one.copy, one.table);
      // The backlog may hold changes from before the DDL that a copy is to make up for. They must not be laid over it.
      await session.passHead();
    }
    cleared.delete(copy);
    const complete = await (keyed ? copyRanges(session, tracked, copy) : copyKeyless(session, tracked, copy));
    if (complete) await finish(session, tracked, copy);
    else {
      // A keyless table may wait long for its snapshot, so it lets the others go first.
      if (!keyed && session.busy.delete(tracked)) session.busy.add(tracked);
      await beforeRetry(session);
    }
  }
}

/** Reads each chunk while the one before it waits for the stream and the sink. */
async function copyRanges(session: Session, tracked: TrackedTable, copy: Copy): Promise<boolean> {
  const pace = new Pace(session);
  let sent = Promise.resolve(true);
  copy.begun = true;
  let window = await Window.open(session, tracked);
  for (let { cursor, ranged } = copy; !ranged && tracked.copy === copy; ranged = cursor === undefined) {
    // The next window opens now, so that the server can work on the next chunk while this one is encoded.
    const [chunk, next] = await Promise.all([
      session.database.readChunk(window.table, cursor, pace.chunkBytes),
      Window.open(session, tracked),
    ]);
    const previous = sent;
    const record = (): void => {
      copy.cursor = chunk.next;
      copy.ranged = chunk.next === undefined;
      copy.progress = chunk.progress;
      copy.rows += chunk.rows.length;
    };
    sent = window.send(chunk, record, previous);
    window = next;
    // The session's end is reported by whichever await meets it first.
    sent.catch(() => {});
    if (!(await previous) || chunk.outdated) break;
    await pace.after(chunk.rows.length);
    cursor = chunk.next;
  }
  window.spoil();
  return sent;
}

async function finish(session: Session, tracked: TrackedTable, copy: Copy): Promise<void> {
  await session.pulse.until(() => tracked.copy !== copy || !tracked.owesKeys(copy.age));
  const { claim, delivery } = session;
  if (claim.copied)
    await delivery.alone(async () => tracked.copy === copy && !copy.later?.length && claim.copied!(tracked.table));
  if (tracked.copy !== copy) return;
  if (copy.later?.length) {
    const [cursor, ...later] = copy.later;
    tracked.copy = { ...copy, cursor, later, ranged: false };
    return session.changed(tracked);
  }
  tracked.copy = undefined;
  if (copy.sweep && claim.readBack && tracked.table.key.length > 0) tracked.wantRepair(copy.age);
  session.changed(tracked);
  session.send([]);
  const table = qualifiedName(tracked.table);
  session.options.log.info({ table, rows: copy.rows }, `Copied ${table}.`);
}

/** Sends the present row of each queued key, or its delete. */
export async function sendQueuedKeys(session: Session): Promise<never> {
  for (;;) {
    await session.pulse.until(() => session.findBusy((one) => one.queue.size > 0));
    for (const tracked of [...session.busy]) {
      if (tracked.queue.size === 0) continue;
      const waiting = [...tracked.queue.keys()];
      const window = await Window.open(session, tracked);
      if (window.table !== tracked.table) continue;
      const lookup = await lookUpSome(session, tracked, waiting);
      const sent = await window.send(lookup, ({ unknown }) => {
        for (const key of lookup.keys) if (!unknown.has(key)) tracked.queue.delete(key);
      });
      if (!sent) await beforeRetry(session);
    }
  }
}
