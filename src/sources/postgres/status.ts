import type { Backlog, BacklogGauge, Obstacle } from '../../change/backlog.ts';
import type { FlowContext } from '../../change/context.ts';
import { PostgresSession, type Query } from '../../clients/postgres-session.ts';
import { literal } from '../../clients/postgres.ts';
import type { Options } from './options.ts';
import { defaultName, readSlot } from './slot.ts';

/** A slot trails the newest transactions anyway, so a younger one is not to blame. */
const BLAME_SECONDS = 5;

export function createGauge(options: Options, context: FlowContext): BacklogGauge {
  const session = new PostgresSession(options.url);
  return { read: () => readBacklog(session.query, options.slot ?? defaultName(context)), close: () => session.close() };
}

async function readBacklog(query: Query, name: string): Promise<Backlog> {
  const slot = await readSlot(query, name);
  if (!slot?.inThisDatabase) return { owned: false };
  if (slot.lost) return { owned: false, lost: true };
  const [room] = await query<{ headroom: number | null; spilled: number | null; xmin: string; failover: boolean }>(
    `SELECT safe_wal_size::float8 AS headroom, spill_bytes::float8 AS spilled, catalog_xmin::text AS xmin,
       to_jsonb(s) -> 'failover' = 'true' AS failover
     FROM pg_replication_slots s LEFT JOIN pg_stat_replication_slots USING (slot_name) WHERE slot_name = $1`,
    [name],
  );
  const oldest = await oldestWriter(query);
  const isToBlame = oldest?.seconds === undefined ? oldest?.xid === room?.xmin : oldest.seconds >= BLAME_SECONDS;
  return {
    owned: slot.activePid !== null,
    lagBytes: Math.max(0, slot.retained - slot.retainedThoughConfirmed),
    retainedBytes: slot.retained,
    headroomBytes: typeof room?.headroom === 'number' ? Math.max(0, room.headroom) : undefined,
    spilledBytes: room?.spilled ?? undefined,
    blocker: isToBlame ? oldest : undefined,
    obstacle: room?.failover ? await absentStandby(query) : undefined,
  };
}

export interface OpenTransaction extends Obstacle {
  readonly xid: string;
  /** Another role's is hidden from one without pg_read_all_stats. */
  readonly seconds: number | undefined;
}

/** The oldest transaction that has written, in any database: all WAL from its start on is kept. Its SQL may hold secrets. */
export async function oldestWriter(query: Query): Promise<OpenTransaction | undefined> {
  const [row] = await query<{ xid: string; pid: number | null; who: string; seconds: number | null }>(`
    SELECT xid::text, pid, who, floor(extract(epoch FROM clock_timestamp() - since))::float8 AS seconds FROM (
      SELECT backend_xid, pid, concat_ws(', ', usename, datname, nullif(application_name, ''), state), xact_start
      FROM pg_stat_activity WHERE backend_xid IS NOT NULL
      UNION ALL SELECT transaction, NULL, gid, prepared FROM pg_prepared_xacts
    ) open (xid, pid, who, since) ORDER BY age(open.xid) DESC LIMIT 1`);
  if (!row) return undefined;
  const { xid, pid, who, seconds } = row;
  const subject =
    pid === null ? `The prepared transaction ${literal(who)}` : `A transaction of process ${pid} (${who})`;
  const end = pid === null ? `ROLLBACK PREPARED ${literal(who)};` : `SELECT pg_terminate_backend(${pid});`;
  return {
    xid,
    seconds: seconds ?? undefined,
    message: `${subject} is open${seconds === null ? '' : ` for ${seconds} s`}, and all WAL since it began is kept.`,
    remedy: `Have it finish, or roll it back: ${end}`,
  };
}

/** A failover slot sends nothing that a listed standby has not confirmed. */
export async function absentStandby(query: Query): Promise<Obstacle | undefined> {
  const [absent] = await query<{ name: string }>(`
    SELECT name
    FROM unnest(string_to_array(current_setting('synchronized_standby_slots', true), ',')) listed, btrim(listed, ' "') name
    WHERE NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = lower(name) AND active) LIMIT 1`);
  return (
    absent && {
      message: `PostgreSQL holds changes back for the standby of slot ${absent.name}, which is not connected.`,
      remedy:
        'Start that standby, or take its slot off the list: ' +
        "ALTER SYSTEM SET synchronized_standby_slots = '…'; SELECT pg_reload_conf();",
    }
  );
}
