import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, TailraceError } from '../change/error.ts';
import { qualifiedName } from '../change/table.ts';
import { encodeRecord, readRecords } from './checkpoint.ts';
import { compare, type TableReport } from './compare.ts';
import { copyAgain } from './news.ts';
import { ANSWERS, LAST_VERIFICATION, REQUESTS, type Answer, type Request } from './requests.ts';
import type { Session } from './session.ts';
import type { TrackedTable } from './tracked-table.ts';

const POLL_MS = 950;

/** Picks up what commands have left in the checkpoint store, and answers each once it is done. */
export async function serveRequests(session: Session, fail: (error: unknown) => void): Promise<never> {
  const seen = new Set<string>();
  for (;;) {
    const requests = await readRecords<Request>(session.options.sink.store, REQUESTS);
    for (const id of seen) if (!requests.has(id)) seen.delete(id);
    for (const [id, request] of requests) {
      if (!seen.has(id)) serve(session, id, request).catch(fail);
      seen.add(id);
    }
    await sleep(POLL_MS, undefined, { signal: session.signal });
  }
}

async function serve(session: Session, id: string, request: Request): Promise<void> {
  let answer: Answer;
  try {
    if (!session.reader.database)
      throw new TailraceError('config', `"${request.kind}" needs a database as the source.`);
    answer = await (request.kind === 'backfill' ? backfill(session, id, request) : verify(session, request.repair));
  } catch (error) {
    if (!hasCode(error, 'config')) throw error;
    answer = { refusal: { code: error.code, message: error.message } };
  }
  await session.save({
    ...(answer.verification && { [LAST_VERIFICATION]: encodeRecord(answer.verification) }),
    [ANSWERS + id]: encodeRecord(answer),
    [REQUESTS + id]: null,
  });
}

async function backfill(session: Session, id: string, request: Request & { kind: 'backfill' }): Promise<Answer> {
  const { claim, delivery } = session;
  if (request.rebuild && !claim.rebuild) throw new TailraceError('config', 'Only a search sink can be rebuilt.');
  if (!request.scheduled) {
    const tables =
      request.tables.length > 0 ? request.tables.flatMap((name) => named(session, name)) : session.tables.values();
    for (const tracked of new Set(tables)) {
      if (request.rebuild) {
        tracked.target = await delivery.alone(() => claim.rebuild!(tracked.table));
        tracked.written = false;
      }
      copyAgain(session, tracked, { reason: 'it was asked for' });
    }
    await session.save({ [REQUESTS + id]: encodeRecord({ ...request, scheduled: true }) });
  }
  await session.catchUp();
  return {};
}

function named(session: Session, name: string): TrackedTable[] {
  const found = [...session.tables.values()].filter(({ table }) =>
    [table.name, qualifiedName(table)].some((own) => own.toLowerCase() === name.toLowerCase()),
  );
  if (found.length > 0) return found;
  throw new TailraceError(
    'config',
    `This sink has no table ${name}. It has: ${[...session.tables.keys()].join(', ')}.`,
  );
}

async function verify(session: Session, repair: boolean): Promise<Answer> {
  if (!session.claim.readBack)
    throw new TailraceError('config', 'This sink cannot be read back, so it cannot be verified.');
  await session.catchUp();
  const tables: TableReport[] = [];
  for (const tracked of [...session.tables.values()]) {
    if (tracked.table.key.length === 0 && session.options.sink.holds === 'events') continue;
    const report = await verifyTable(session, tracked, repair);
    if (report) tables.push(report);
  }
  if (repair) await session.catchUp();
  const equal = tables.every(({ missing, stale, surplus }) => missing + stale + surplus === 0);
  return { verification: { at: Date.now(), equal, repaired: repair && !equal, tables } };
}

/** A sweep that is still owed would show as damage, and so would DDL that the stream has not yet told of. */
async function verifyTable(session: Session, tracked: TrackedTable, repair: boolean): Promise<TableReport | undefined> {
  for (;;) {
    await session.pulse.until(() => (tracked.repair ?? tracked.repairing) === undefined);
    const { table, repairsWanted } = tracked;
    const report = await compare(session, tracked, repair ? session.age : undefined);
    if (!report?.examples.length) return report;
    await session.catchUp();
    const isCaptured = session.tables.get(report.table) === tracked;
    if (isCaptured && tracked.table === table && tracked.repairsWanted === repairsWanted) return report;
  }
}
