import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { FlowContext } from '../../change/context.ts';
import { messageOf, TailraceError } from '../../change/error.ts';
import type { Query } from '../../clients/postgres-session.ts';
import { sqlState } from '../../clients/postgres.ts';

const MAX_NAME_LENGTH = 63;
/** No such slot; it is in use; it has lost its WAL. */
const OVERTAKEN_STATES = new Set(['42704', '55006', '55000']);

/** A slot may be dropped, taken or invalidated just after it was read. The next try then sees how it stands. */
export function unlessOvertaken(cause: unknown): unknown {
  if (!OVERTAKEN_STATES.has(sqlState(cause) ?? '')) return cause;
  return new TailraceError('unavailable', messageOf(cause), { cause });
}

export interface Slot {
  readonly activePid: number | null;
  /** Its WAL is gone, so it can never stream again. */
  readonly lost: boolean;
  readonly plugin: string | null;
  readonly database: string | null;
  readonly inThisDatabase: boolean;
  readonly confirmed: string;
  /** Bytes of WAL that it keeps on the server. */
  readonly retained: number;
  /** Those of them that lie before `confirmed`. */
  readonly retainedThoughConfirmed: number;
}

export async function readSlot(query: Query, name: string): Promise<Slot | undefined> {
  const [slot] = await query<Slot>(
    `SELECT active_pid AS "activePid", plugin, database, database IS NOT DISTINCT FROM current_database() AS "inThisDatabase",
       coalesce(wal_status = 'lost', false) OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL AS lost,
       coalesce(confirmed_flush_lsn - '0/0', 0)::text AS confirmed,
       coalesce(pg_current_wal_lsn() - restart_lsn, 0)::float8 AS retained,
       coalesce(confirmed_flush_lsn - restart_lsn, 0)::float8 AS "retainedThoughConfirmed"
     FROM pg_replication_slots s WHERE slot_name = $1`,
    [name],
  );
  return slot;
}

/** The name of a flow's slot and publication. Where it could be another flow's too, a hash tells them apart. */
export function defaultName({ name, sinkName }: Pick<FlowContext, 'name' | 'sinkName'>): string {
  const plain = `tailrace_${name}_${sinkName}`;
  if (/^\w+$/.test(plain) && !sinkName.includes('_') && plain.length <= MAX_NAME_LENGTH) return plain;
  const hash = createHash('sha256').update(`${name}/${sinkName}`).digest('hex').slice(0, 8);
  return `${plain.replaceAll(/\W/g, '_').slice(0, MAX_NAME_LENGTH - 9)}_${hash}`;
}

/** Returns whether there was one to drop. A reader that has just left may take a moment to let go of it. */
export async function dropSlot(query: Query, name: string): Promise<boolean> {
  for (let tries = 0; tries < 20; tries++) {
    const slot = await readSlot(query, name);
    if (!slot?.inThisDatabase) return false;
    if (slot.activePid === null) {
      await query('SELECT pg_drop_replication_slot($1)', [name]).catch((error: unknown) =>
        Promise.reject(unlessOvertaken(error)),
      );
      return true;
    }
    await sleep(100);
  }
  throw new TailraceError('busy', `Slot ${name} is in use.`, { remedy: 'Stop the "tailrace run" that reads it.' });
}
