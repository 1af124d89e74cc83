import { fault, ok, orElse, warning, type Examination, type Finding } from '../../change/finding.ts';
import type { Query } from '../../clients/postgres-session.ts';
import { literal } from '../../clients/postgres.ts';
import type { Server } from './preflight.ts';
import { absentStandby, oldestWriter } from './status.ts';

const LONG_TRANSACTION_SECONDS = 60;
/** Making a slot waits this long for open transactions. */
const CREATION_SECONDS = 5;

interface AnySlot {
  readonly name: string;
  readonly active: boolean;
  readonly physical: boolean;
  readonly failover: boolean | null;
  readonly retained: string | null;
}

interface Settings {
  readonly cap: string;
  readonly idleTimeout: string | null;
  readonly awaitedStandbys: string | null;
  readonly standbys: number;
}

/** What can fill the server's disk with WAL, or take WAL away that a sink still needs. */
export async function* examineRetention(query: Query, server: Server, ours: readonly string[]): Examination {
  const [settings] = await query<Settings>(`
    SELECT current_setting('max_slot_wal_keep_size') AS cap,
      current_setting('idle_replication_slot_timeout', true) AS "idleTimeout",
      current_setting('synchronized_standby_slots', true) AS "awaitedStandbys",
      (SELECT count(*)::int FROM pg_stat_activity JOIN pg_stat_replication USING (pid) WHERE datid IS NULL) AS standbys`);
  const slots = await query<AnySlot>(`
    SELECT slot_name AS name, active, slot_type = 'physical' AS physical, to_jsonb(s) -> 'failover' AS failover,
      pg_size_pretty(pg_current_wal_lsn() - restart_lsn) AS retained
    FROM pg_replication_slots s ORDER BY restart_lsn`);
  yield* capFindings(settings!);

  const abandoned = slots.filter(({ name, active, retained }) => !active && retained && !ours.includes(name));
  yield* orElse(abandoned.map(abandonedSlot), 'No other slot lies unread.');

  const oldest = await oldestWriter(query);
  const allMade = ours.every((name) => slots.some((slot) => slot.name === name));
  if (oldest && (oldest.seconds ?? 0) >= (allMade ? LONG_TRANSACTION_SECONDS : CREATION_SECONDS)) {
    yield warning(`${oldest.message}${allMade ? '' : ' No slot can be made until it ends.'}`, oldest.remedy);
  }

  const absent = await absentStandby(query);
  if (absent) yield fault(absent.message, absent.remedy);
  else if (settings!.standbys > 0) yield* failoverFindings(server, settings!, slots, ours);
}

function* capFindings({ cap, idleTimeout }: Settings): Generator<Finding> {
  if (cap === '-1') {
    yield warning(
      "WAL is kept without limit, so a sink that stays stopped will fill the database's disk.",
      "Choose a cap that the disk can spare: ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();\n" +
        'On RDS, Aurora, Cloud SQL and Azure set the parameter of that name, in megabytes.\n' +
        'With a cap the database is safe, and a sink that falls further behind loses the changes in between: ' +
        'one that holds rows is copied again, and Kafka stops until you ask for a backfill.',
    );
  } else {
    yield ok(`A slot keeps at most ${cap} of WAL. A sink that falls further behind meets a gap.`);
  }
  if (idleTimeout && idleTimeout !== '0') {
    yield warning(
      `idle_replication_slot_timeout is ${idleTimeout}, so a sink that is stopped for longer meets a gap.`,
      'To go by size alone: ALTER SYSTEM SET idle_replication_slot_timeout = 0; SELECT pg_reload_conf();',
    );
  }
}

function abandonedSlot({ name, retained }: AnySlot): Finding {
  return warning(
    `Nobody is reading slot ${name}, which keeps ${retained} of WAL.`,
    `If its reader is gone for good: SELECT pg_drop_replication_slot(${literal(name)});`,
  );
}

function* failoverFindings(
  server: Server,
  { awaitedStandbys }: Settings,
  slots: readonly AnySlot[],
  ours: readonly string[],
): Generator<Finding> {
  if (server.version < 17) {
    return yield warning(
      `The server has a standby, and PostgreSQL ${server.version} does not copy slots to it, so a failover is a gap.`,
      'Upgrade to 17, or have Patroni or pg_failover_slots copy the slots.',
    );
  }
  for (const { name } of slots.filter((slot) => ours.includes(slot.name) && !slot.failover)) {
    yield warning(
      `Slot ${name} is no failover slot, so a failover is a gap.`,
      `Stop the sink, and in psql "replication=database" run: ALTER_REPLICATION_SLOT ${name} (FAILOVER true);`,
    );
  }
  if (awaitedStandbys) return yield ok(`Changes are sent only once these standbys have them: ${awaitedStandbys}.`);
  const standby = slots.find((slot) => slot.physical && slot.active)?.name ?? 'STANDBY_SLOT';
  yield warning(
    'A sink can get ahead of the standby. If that standby is then promoted, the sink meets a gap.',
    `Run: ALTER SYSTEM SET synchronized_standby_slots = ${literal(standby)}; SELECT pg_reload_conf();\n` +
      'On the standby set sync_replication_slots = on, hot_standby_feedback = on, primary_slot_name, and a dbname in ' +
      'primary_conninfo. Changes then wait whenever that standby is down.',
  );
}
