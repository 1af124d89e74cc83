import type { FlowContext } from '../../change/context.ts';
import { fault, faultOf, ok, orElse, warning, type Candidate, type Examination } from '../../change/finding.ts';
import type { Sink } from '../../change/sink.ts';
import { qualifiedName } from '../../change/table.ts';
import { PostgresSession, type Query } from '../../clients/postgres-session.ts';
import { qualified } from '../../clients/postgres.ts';
import { Capture } from './capture.ts';
import type { Entry } from './catalog.ts';
import { tableOf } from './definition.ts';
import { examineRetention } from './doctor-retention.ts';
import type { Options } from './options.ts';
import { readServer, serverFaults, type Server } from './preflight.ts';
import type { Publication } from './publication.ts';
import { Replication } from './replication.ts';
import { defaultName, readSlot } from './slot.ts';

export { createGauge } from './status.ts';

const slotOf = (options: Options, context: FlowContext): string => options.slot ?? defaultName(context);

/** What all flows need of the server. */
export async function* examineServer(options: Options, contexts: readonly FlowContext[]): Examination {
  using session = open(options);
  const server = await readServer(session.query);
  const faults = [...serverFaults(server)].map(faultOf);
  yield* orElse(faults, `PostgreSQL ${server.version} is reached directly, and wal_level is logical.`);
  if (server.standby) return;
  const slots = contexts.map((context) => slotOf(options, context));
  yield* examineCapacity(session.query, slots);
  yield* examineRetention(session.query, server, slots);
}

/** What one flow needs: the right to stream, its slot, its publication and its tables. */
export async function* examineFlow(
  options: Options,
  context: FlowContext,
  { unsent }: Pick<Sink, 'unsent'>,
): Examination {
  using session = open(options);
  const { query } = session;
  const { server, name, publication, entries, capture } = await survey(session, options, context);
  context.selection.check(entries.map((entry) => entry.definition));
  const faults = entries.flatMap((entry) => [...capture.faults(entry, publication, server)]).map(faultOf);
  yield* orElse(faults, `Each selected table can be captured (${entries.length}).`);
  if (unsent !== 'keep') yield* examineLargeValues(query, entries);

  const unpublished = entries.filter((entry) => !entry.access.published).map((entry) => entry.definition.oid);
  const remedy = `Have the tables' owner run what "tailrace sql" prints.`;
  if (!publication && options.publication !== undefined) {
    yield fault(`Publication ${name} does not exist.`, remedy);
  } else if (publication?.ours !== false && !(await mayPublish(query, unpublished, !publication))) {
    yield fault(`Role ${server.user} may not publish the tables in ${name}.`, remedy);
  }

  const slotName = slotOf(options, context);
  const slot = await readSlot(query, slotName);
  if (slot && (!slot.inThisDatabase || slot.plugin !== 'pgoutput')) {
    yield fault(`Slot ${slotName} serves another database or plugin.`, 'Give this config another "name".');
  } else if (slot?.lost) {
    yield fault(
      `Slot ${slotName} has lost its WAL.`,
      `A sink of rows is copied again at the next run. For a sink of events, run "tailrace backfill ${context.sinkName}".`,
    );
  }
  if (typeof slot?.activePid !== 'number') await (await Replication.open(options.url, server)).close();
  yield ok(`Role ${server.user} may use replication.`);
}

export async function listTables(options: Options, context: FlowContext): Promise<Candidate[]> {
  using session = open(options);
  const { server, entries, capture } = await survey(session, options, context);
  return entries.map((entry) => ({
    table: tableOf(entry.definition, context.selection),
    faults: [...capture.faults(entry, undefined, server)],
  }));
}

function open({ url }: Options): PostgresSession & Disposable {
  const session = new PostgresSession(url);
  return Object.assign(session, { [Symbol.dispose]: () => session.close() });
}

interface Survey {
  readonly server: Server;
  readonly capture: Capture;
  /** Of the publication. */
  readonly name: string;
  readonly publication: Publication | undefined;
  readonly entries: Entry[];
}

async function survey(session: PostgresSession, options: Options, context: FlowContext): Promise<Survey> {
  const name = options.publication ?? defaultName(context);
  const capture = new Capture(session, name, options, context);
  return { server: await readServer(session.query), capture, name, ...(await capture.read()) };
}

async function* examineCapacity(query: Query, slots: readonly string[]): Examination {
  const limits = await query<{ setting: string; allowed: number; used: number; wanted: number }>(
    `SELECT setting, current_setting(setting)::int AS allowed, used::int, ($2 - ours)::int AS wanted FROM (
       SELECT 'max_replication_slots', count(*), count(*) FILTER (WHERE slot_name = ANY ($1)) FROM pg_replication_slots
       UNION ALL SELECT 'max_wal_senders', (SELECT count(*) FROM pg_stat_replication), count(*)
       FROM pg_replication_slots WHERE slot_name = ANY ($1) AND active
     ) limits (setting, used, ours)`,
    [slots, slots.length],
  );
  const faults = limits
    .filter(({ allowed, used, wanted }) => used + wanted > allowed)
    .map(({ setting, allowed, used, wanted }) =>
      fault(
        `${setting} is ${allowed}, with ${used} in use, and this config needs ${wanted} more.`,
        `Run "ALTER SYSTEM SET ${setting} = ${used + wanted + 4};" and restart PostgreSQL. ` +
          'On RDS, Aurora, Cloud SQL and Azure set the parameter of that name.',
      ),
    );
  yield* orElse(faults, 'There are enough free slots and senders.');
}

/** An update that leaves a TOASTed value alone does not log it. */
async function* examineLargeValues(query: Query, entries: readonly Entry[]): Examination {
  const leaves = entries.flatMap((entry) => entry.definition.leaves).filter((leaf) => leaf.identity !== 'f');
  const toasted = await query<{ oid: number }>(
    'SELECT oid FROM pg_class WHERE oid = ANY ($1) AND pg_relation_size(reltoastrelid) > 0',
    [leaves.map((leaf) => leaf.oid)],
  );
  const oids = new Set(toasted.map(({ oid }) => oid));
  for (const leaf of leaves.filter(({ oid }) => oids.has(oid))) {
    yield warning(
      `${qualifiedName(leaf)} has large values. An update that leaves one alone costs this sink a re-read of the row.`,
      `To log them instead, at the price of more WAL: ALTER TABLE ${qualified(leaf)} REPLICA IDENTITY FULL;`,
    );
  }
}

async function mayPublish(query: Query, tables: readonly number[], isNew: boolean): Promise<boolean> {
  const [rights] = await query<{ allowed: boolean }>(
    `SELECT (NOT $2 OR has_database_privilege(current_database(), 'CREATE'))
       AND NOT EXISTS (SELECT FROM pg_class WHERE oid = ANY ($1) AND NOT pg_has_role(relowner, 'USAGE')) AS allowed`,
    [tables, isNew],
  );
  return rights!.allowed;
}
