import { isDeepStrictEqual } from 'node:util';
import { copyTransaction, stateChange } from '../change/change.ts';
import { TailraceError } from '../change/error.ts';
import { keepsKey } from '../change/layout-change.ts';
import type { Target } from '../change/sink.ts';
import type { Staleness, TableNews } from '../change/source.ts';
import { qualifiedName } from '../change/table.ts';
import type { TableRecord } from './checkpoint.ts';
import type { CopyPolicy } from './flow-options.ts';
import type { Session } from './session.ts';
import { TrackedTable } from './tracked-table.ts';

/** Why the stream starts where it does. */
export type Start = 'first' | 'resume' | 'gap';

type Cause = 'first' | 'replaced' | 'gap' | 'change';

const COPIES: Record<CopyPolicy, readonly Cause[]> = {
  auto: ['first', 'replaced', 'gap', 'change'],
  when_needed: ['first', 'replaced', 'gap'],
  initial: ['first', 'replaced'],
  never: [],
};

/** Why what the sink holds of a table can no longer be trusted. */
interface Doubt extends Staleness {
  readonly cause: Cause;
  /** The sink has never had the table. */
  readonly isNew?: boolean;
}

/** A table as the sink last knew it. */
type Previous = Pick<TableRecord, 'table' | 'target'>;

const missed = (cause: Cause, reason: string): Doubt => ({ cause, reason, remedy: 'copy', missed: true });
const isNew = (cause: Cause): Doubt => ({ ...missed(cause, 'it is new to this sink'), isNew: true });

/** Prepares the sink for each table's new layout, and schedules the copy or the repair that it calls for. */
export async function applyNews(
  session: Session,
  allNews: readonly TableNews[],
  saved: Map<string, TableRecord>,
  start: Start,
): Promise<void> {
  const { database } = session.reader;
  // A cache is cleared on news, which must not happen before queries see its cause.
  if (session.options.sink.needsVisible) await database?.awaitVisible();
  const coming = allNews.filter(({ gone }) => !gone).map(({ table }) => table);
  if (coming.length > 1) await session.claim.expect?.(coming);
  for (const news of allNews) {
    const name = qualifiedName(news.table);
    const known = session.tables.get(name);
    const record = saved.get(name);
    saved.delete(name);
    if (news.gone) {
      drop(session, news, known);
      continue;
    }
    const previous = known ? { table: known.table, target: known.target.identity } : record;
    const tracked = await prepare(session, news, known, record);
    const doubt = doubtAbout(news, tracked.target, previous, start);
    if (database) mend(session, tracked, doubt);
    else mendWithoutDatabase(session, tracked, doubt, start === 'resume' ? previous : undefined);
    session.changed(tracked);
  }
}

async function prepare(
  session: Session,
  { table, memo }: TableNews,
  known: TrackedTable | undefined,
  record: TableRecord | undefined,
): Promise<TrackedTable> {
  const name = qualifiedName(table);
  if (table.key.length === 0 && !session.options.sink.acceptsKeyless) {
    throw new TailraceError('config', `Table ${name} has no key, which this sink needs.`, {
      remedy: `Give it a primary key, or leave it out of the sink's "tables".`,
    });
  }
  const previous = (known ?? record)?.table;
  // What is read under the old layout, up to the moment that it changes, must not be sent after the sink has moved on.
  if (known) known.preparing = previous !== table;
  const target = await session.delivery.alone(() => session.claim.prepare(table, previous));
  const tracked = known ?? new TrackedTable(table, target, record);
  if (tracked.preparing) tracked.spoil();
  tracked.preparing = false;
  tracked.table = table;
  tracked.target = target;
  tracked.memo = memo;
  session.tables.set(name, tracked);
  return tracked;
}

function doubtAbout(news: TableNews, target: Target, previous: Previous | undefined, start: Start): Doubt | undefined {
  if (start === 'gap') return missed('gap', 'there was a gap in the log');
  // Progress that was saved without a position cannot be trusted.
  if (start === 'first') return isNew('first');
  if (!previous) return isNew('change');
  if (target.stale) return missed('change', target.stale);
  if (previous.target !== target.identity) return missed('replaced', 'its target was replaced');
  return news.stale && { ...news.stale, cause: 'change' };
}

function drop(session: Session, { table }: TableNews, tracked: TrackedTable | undefined): void {
  const name = qualifiedName(table);
  session.options.log.warn({ table: name }, `${name} is no longer captured. The sink keeps what it has of it.`);
  session.tables.delete(name);
  session.forget(table);
  if (!tracked) return;
  if (session.options.sink.holds === 'nothing') copyAgain(session, tracked, { reason: 'it is gone' });
  tracked.copy = tracked.repair = undefined;
  tracked.queue.clear();
  tracked.spoil();
  session.busy.delete(tracked);
}

function mend(session: Session, tracked: TrackedTable, doubt: Doubt | undefined): void {
  if (!doubt) return;
  const { sink, copy: policy, takesOver, log } = session.options;
  const name = qualifiedName(tracked.table);
  const allowed = COPIES[policy].includes(doubt.cause) && !(doubt.cause === 'first' && takesOver);
  if (!allowed && sink.holds !== 'nothing') {
    const goesWithoutSaying = doubt.cause === 'first' || (doubt.isNew && policy === 'never');
    if (!goesWithoutSaying) tell(session, tracked, doubt);
  } else if (doubt.remedy === 'repair' && canRepair(session, tracked)) {
    if (tracked.repair === undefined) log.info({ table: name }, `Checking ${name}: ${doubt.reason}.`);
    tracked.wantRepair(session.age);
  } else copyAgain(session, tracked, doubt);
}

/** Behind Kafka, nothing can be copied. The topics hold a new table's rows, and get them again for a new layout. */
function mendWithoutDatabase(
  session: Session,
  tracked: TrackedTable,
  doubt: Doubt | undefined,
  previous: Previous | undefined,
): void {
  const { table, target } = tracked;
  const { holds } = session.options.sink;
  const hasNewLayout = previous && !isDeepStrictEqual(previous.table, table);
  if (holds === 'rows' && previous && !hasNewLayout && target.empty && previous.target !== target.identity) {
    const message = `The sink has lost its rows of ${qualifiedName(table)}, and there is no database to copy them from.`;
    throw new TailraceError('gap', message, { remedy: 'Give the sink a new name, to fill it from the topics again.' });
  }
  if (holds === 'nothing' && doubt) copyAgain(session, tracked, doubt);
  else if (hasNewLayout && keepsKey(previous.table, table)) tracked.stale = undefined;
  else if (doubt && !doubt.isNew) tell(session, tracked, doubt);
}

function tell({ options, reader }: Session, tracked: TrackedTable, { reason }: Doubt): void {
  const name = qualifiedName(tracked.table);
  tracked.stale = reason;
  const remedy = reader.database
    ? `Run "tailrace backfill ${options.name} ${name}".`
    : 'Empty the sink and give it a new name, to fill it from the topics again.';
  options.log.warn({ table: name }, `${name} may differ from the source: ${reason}. ${remedy}`);
}

function canRepair({ claim }: Session, { table, target }: TrackedTable): boolean {
  return claim.readBack !== undefined && !target.forgetful && table.key.length > 0;
}

/** A cache is cleared instead. */
export function copyAgain(session: Session, tracked: TrackedTable, why: Omit<Staleness, 'remedy'>): void {
  const { sink, log } = session.options;
  const name = qualifiedName(tracked.table);
  if (sink.holds === 'nothing') {
    session.send([stateChange('truncate', tracked.table, undefined, copyTransaction(), 0)]);
    return;
  }
  log.info({ table: name }, `Copying ${name}: ${why.reason}.`);
  tracked.startCopy(session.age, why);
  session.changed(tracked);
}
