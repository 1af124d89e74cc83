import type pg from 'pg';
import { TailraceError } from '../../change/error.ts';
import { sqlState } from '../../clients/postgres.ts';
import type { Statement } from './exchange.ts';

const LOCK_NOT_AVAILABLE = '55P03';
const INSUFFICIENT_PRIVILEGE = '42501';

/** Each transaction of an owner starts by locking its lanes' rows, which puts its id in their `xmax`. */
const END_OLD_OWNER = `
  SELECT pg_terminate_backend(pid) FROM pg_stat_activity
  WHERE backend_xid IN (SELECT xmax FROM tailrace.owners WHERE flow = $1 AND lane = ANY($2))`;

/** Raises the lanes' epochs. Returns the statement that holds them for a transaction, or fails once they are lost. */
export async function takeLanes(client: pg.Client, flow: string, lanes: readonly string[]): Promise<Statement> {
  await client.query(`SET lock_timeout = '1s'`);
  const epochs = await raiseEpochs(client, flow, lanes).catch(async (error: unknown) => {
    if (sqlState(error) !== LOCK_NOT_AVAILABLE) throw error;
    await endOldOwner(client, flow, lanes);
    return raiseEpochs(client, flow, lanes);
  });
  await client.query('SET lock_timeout = 0');
  return { sql: 'SELECT tailrace.hold_lanes($1, $2)', values: [flow, JSON.stringify(epochs)] };
}

async function raiseEpochs(client: pg.Client, flow: string, lanes: readonly string[]): Promise<Record<string, string>> {
  // A lane starts at the transaction's id, so that one whose row was lost does not repeat an epoch.
  const { rows } = await client.query<[string, string]>({
    text: `INSERT INTO tailrace.owners (flow, lane, epoch)
           SELECT $1, lane, txid_current() FROM unnest($2::text[]) lane ORDER BY lane
           ON CONFLICT (flow, lane) DO UPDATE SET epoch = owners.epoch + 1 RETURNING lane, epoch::text`,
    values: [flow, lanes],
    rowMode: 'array',
  });
  return Object.fromEntries(rows);
}

/** A frozen owner would keep its transaction open, and so its locks, until its connection timed out. */
async function endOldOwner(client: pg.Client, flow: string, lanes: readonly string[]): Promise<void> {
  try {
    await client.query(END_OLD_OWNER, [flow, lanes]);
  } catch (cause) {
    if (sqlState(cause) !== INSUFFICIENT_PRIVILEGE) throw cause;
    throw new TailraceError('busy', 'An earlier owner of the replica holds a transaction open, as another user.', {
      cause,
      remedy: 'Stop that process, or grant pg_signal_backend to this user.',
    });
  }
}
