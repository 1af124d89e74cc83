import { isDeepStrictEqual } from 'node:util';
import { copyTransaction, stateChange } from '../change/change.ts';
import { TailraceError } from '../change/error.ts';
import { keepsKey } from '../change/layout-change.ts';
import type { Staleness, TableNews } from '../change/source.ts';
import { qualifiedName } from '../change/table.ts';
import type { TableRecord } from './checkpoint.ts';
import type { CopyPolicy } from './flow-options.ts';
import type { Session } from './session.ts';
import { TrackedTable } from './tracked-table.ts';

/** Why the stream starts where it does. */
export type Start = { kind: 'first' | 'resume' } | { kind: 'gap'; reason: string };

type Cause = 'first' | 'replaced' | 'gap' | 'change';

const COPIES: Record<CopyPolicy, readonly Cause[]> = {
  auto: ['first', 'replaced', 'gap', 'change'],
  when_needed: ['first', 'replaced', 'gap'],
  initial: ['first', 'replaced'],
  never: [],
};

/** Prepares the sink for each table's new layout, and schedules the copy or the repair that it calls for. */
export async function applyNews(
  session: Session,
  allNews: readonly TableNews[],
  saved: Map<string, TableRecord>,
  start: Start,
): Promise<void> {
  const { sink } = session.options;
  // A cache is cleared on news, which must not happen before queries see its cause.
  if (sink.needsVisible) await session.reader.database?.awaitVisible();
  for (const news of allNews) {
    const { table } = news;
    const name = qualifiedName(table);
    const known = session.tables.get(name);
    const record = saved.get(name);
    saved.delete(name);
    if (news.gone) {
      drop(session, news, known);
      continue;
    }
    if (table.key.length === 0 && !sink.acceptsKeyless) {
      throw new TailraceError('config', `Table ${name} has no key, which this sink needs.`, {
        remedy: `Give it a primary key, or leave it out of the sink's "tables".`,
      });
    }

    const previous = known?.table ?? record?.table;
    const identity = known?.target.identity ?? record?.target;
    // What is read under the old layout, up to the moment that it changes, must not be sent after the sink has moved on.
    if (known) known.preparing = previous !== table;
    const target = await session.delivery.alone(() => session.claim.prepare(table, previous));
    const wasEmptied = target.empty && identity !== target.identity && isDeepStrictEqual(previous, table);
    if (wasEmptied && !session.reader.database && sink.holds === 'rows' && start.kind === 'resume') throw emptied(name);
    const tracked = known ?? new TrackedTable(table, target, record);
    if (tracked.preparing) tracked.spoil();
    tracked.preparing = false;
    tracked.table = table;
    tracked.target = target;
    tracked.memo = news.memo;
    session.tables.set(name, tracked);

    if (start.kind === 'gap') mend(session, tracked, 'gap', { reason: start.reason, remedy: 'copy' });
    // Progress that was saved without a position cannot be trusted.
    else if (start.kind === 'first') mend(session, tracked, 'first', FIRST_COPY);
    else if (!previous) mend(session, tracked, 'change', FIRST_COPY);
    // Behind Kafka, the sink that writes the topics sends the rows again where a new layout needs that.
    else if (!session.reader.database && !isDeepStrictEqual(previous, table) && keepsKey(previous, table))
      tracked.stale = undefined;
    else if (target.stale) mend(session, tracked, 'change', { reason: target.stale, remedy: 'copy' });
    else if (identity !== target.identity) mend(session, tracked, 'replaced', REPLACED);
    else if (news.stale) mend(session, tracked, 'change', news.stale);
    session.changed(tracked);
  }
}

const FIRST_COPY: Staleness = { reason: 'it is new to this sink', remedy: 'copy' };
const REPLACED: Staleness = { reason: 'its target was replaced', remedy: 'copy' };

function emptied(table: string): TailraceError {
  return new TailraceError(
    'gap',
    `The sink has lost its rows of ${table}, and there is no database to copy them from.`,
    {
      remedy: 'Give the sink a new name, to fill it from the topics again.',
    },
  );
}

function drop(session: Session, { table }: TableNews, tracked: TrackedTable | undefined): void {
  const name = qualifiedName(table);
  session.options.log.warn({ table: name }, `${name} is no longer captured. The sink keeps what it has of it.`);
  session.tables.delete(name);
  session.forget(table);
  if (!tracked) return;
  tracked.copy = tracked.repair = undefined;
  tracked.queue.clear();
  tracked.spoil();
  session.busy.delete(tracked);
}

function mend(session: Session, tracked: TrackedTable, cause: Cause, staleness: Staleness): void {
  const { name: sinkName, sink, copy: policy, takesOver, log } = session.options;
  const name = qualifiedName(tracked.table);
  const allowed = COPIES[policy].includes(cause) && !(cause === 'first' && takesOver);
  if (sink.holds !== 'nothing' && (!allowed || !session.reader.database)) {
    if (staleness === FIRST_COPY && (cause === 'first' || policy === 'never' || !session.reader.database)) return;
    tracked.stale = staleness.reason;
    log.warn(
      { table: name },
      `${name} may differ from the source: ${staleness.reason}. Run "tailrace backfill ${sinkName} ${name}".`,
    );
  } else if (staleness.remedy === 'repair' && canRepair(session, tracked)) {
    if (tracked.repair === undefined) log.info({ table: name }, `Checking ${name}: ${staleness.reason}.`);
    tracked.wantRepair(session.age);
  } else {
    copyAgain(session, tracked, staleness);
  }
}

function canRepair({ claim }: Session, { table, target }: TrackedTable): boolean {
  return claim.readBack !== undefined && !target.forgetful && table.key.length > 0;
}

/** A cache is cleared instead. */
export function copyAgain(
  session: Session,
  tracked: TrackedTable,
  { reason, cursor }: Omit<Staleness, 'remedy'>,
): void {
  const { sink, log } = session.options;
  const name = qualifiedName(tracked.table);
  if (sink.holds === 'nothing') {
    session.send([stateChange('truncate', tracked.table, undefined, copyTransaction(), 0)]);
    return;
  }
  log.info({ table: name }, `Copying ${name}: ${reason}.`);
  tracked.startCopy(session.age, cursor);
  session.changed(tracked);
}
