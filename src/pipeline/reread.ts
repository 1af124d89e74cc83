import type { Change } from '../change/change.ts';
import { keyOf, type Key } from '../change/key.ts';
import { UNSENT, type Row } from '../change/row.ts';
import type { Lookup } from '../change/source.ts';
import type { Table } from '../change/table.ts';
import type { Session } from './session.ts';
import type { TrackedTable } from './tracked-table.ts';

const MAX_LOOKUP_KEYS = 4096;
const MAX_SLICE_BYTES = 2 * 1024 * 1024;

/** Looks up as many of the first keys as are likely to fit in a chunk. */
export async function lookUpSome(
  session: Session,
  tracked: TrackedTable,
  keys: Iterable<Key>,
): Promise<Lookup & { keys: Key[] }> {
  const asked: Key[] = [];
  for (const key of keys) if (asked.push(key) === tracked.lookupSize) break;
  const lookup = await session.database.lookUp(tracked.table, asked, session.options.chunkBytes);
  if (lookup.count < asked.length) tracked.lookupSize = lookup.count;
  else if (asked.length === tracked.lookupSize) tracked.lookupSize = Math.min(2 * asked.length, MAX_LOOKUP_KEYS);
  return { ...lookup, keys: asked.slice(0, lookup.count) };
}

/** A sink that keeps what it has may keep an unchanged value, but a generated one changes with the rest of its row. */
function needsReread({ table, after }: Change, unsent: 'keep' | 'reread'): boolean {
  if (!after || table.key.length === 0 || after.isWhole()) return false;
  return unsent === 'reread' || table.columns.some(({ generated }, at) => generated && after.start(at) === UNSENT);
}

/** The changes that the sink cannot take as they are. */
export function incomplete(session: Session, changes: readonly Change[]): Set<Change> | undefined {
  const { unsent, holds } = session.options.sink;
  if (unsent === 'requeue' || holds === 'nothing' || !session.reader.database) return undefined;
  let found: Set<Change> | undefined;
  for (const change of changes) if (needsReread(change, unsent)) (found ??= new Set()).add(change);
  return found;
}

/** Fills unsent cells from the table, and yields the changes in order, in slices of bounded size. */
export async function* reread(
  session: Session,
  changes: readonly Change[],
  wanting: Set<Change>,
): AsyncGenerator<Change[]> {
  await session.database.awaitVisible([...wanting]);
  const found = new Map<Table, Map<Key, Row | null>>();
  let slice: Change[] = [];
  let size = 0;
  for (const change of changes) {
    if (!wanting.has(change)) {
      slice.push(change);
      continue;
    }
    const { table, after } = change;
    const key = keyOf(table, after!);
    if (!found.get(table)?.has(key)) found.set(table, await lookUpNext(session, table, wanting));
    wanting.delete(change);
    const row = found.get(table)!.get(key);
    slice.push(row ? filled(change, row) : change);
    size += row?.size() ?? 0;
    if (size < MAX_SLICE_BYTES) continue;
    yield slice;
    slice = [];
    size = 0;
  }
  yield slice;
}

async function lookUpNext(session: Session, table: Table, wanting: Set<Change>): Promise<Map<Key, Row | null>> {
  function* nextKeys(): Generator<Key> {
    for (const change of wanting) if (change.table === table) yield keyOf(table, change.after!);
  }
  const { keys, rows } = await lookUpSome(session, session.trackedOf(table)!, nextKeys());
  const found = new Map<Key, Row | null>(keys.map((key) => [key, null]));
  for (const row of rows) found.set(keyOf(table, row), row);
  return found;
}

function filled(change: Change, row: Row): Change {
  const after = change.after!;
  const columns = change.table.columns.map((_, at) => at);
  return {
    ...change,
    after: after.over(row),
    reread: columns.filter((at) => after.start(at) === UNSENT && row.start(at) !== UNSENT),
  };
}
