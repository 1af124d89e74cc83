import type { FlowContext } from '../../change/context.ts';
import { fault, orElse, warning, type Examination, type Finding } from '../../change/finding.ts';
import type { Table } from '../../change/table.ts';
import { PostgresSession, type Query } from '../../clients/postgres-session.ts';
import { identifier } from '../../clients/postgres.ts';
import type { Options } from './options.ts';

const BOOKKEEPING_SCHEMA = 'tailrace';

export async function* examine(options: Options, _: FlowContext, tables: readonly Table[]): Examination {
  const session = new PostgresSession(options.url);
  const { query } = session;
  try {
    const [server] = await query<{ standby: boolean; unsafe: string[] }>(`
      SELECT pg_is_in_recovery() AS standby,
        ARRAY(SELECT name FROM pg_settings WHERE name IN ('fsync', 'full_page_writes') AND setting = 'off') AS unsafe`);
    if (server!.standby) return yield fault('The replica is a read-only standby.', 'Point "url" at its primary.');
    const targets = tables.map(({ schema, name }) => ({ schema: options.schema ?? schema, name }));
    yield* orElse(await missingRights(query, targets), 'Its role may create and write the tables.');
    yield* orElse(server!.unsafe.map(unsafeSetting), 'Its commits are durable.');
    yield* await lockHolders(query);
  } finally {
    session.close();
  }
}

async function missingRights(query: Query, targets: readonly { schema: string; name: string }[]): Promise<Finding[]> {
  const all = [{ schema: BOOKKEEPING_SCHEMA, name: 'checkpoints' }, ...targets];
  const grants = await query<{ right: string; role: string }>(
    `SELECT DISTINCT current_user AS role, missing AS right
     FROM json_to_recordset($1) target (schema text, name text)
     LEFT JOIN pg_namespace n ON nspname = target.schema
     LEFT JOIN pg_class c ON relnamespace = n.oid AND relname = target.name,
     LATERAL (SELECT CASE
       WHEN n.oid IS NULL THEN CASE WHEN NOT has_database_privilege(current_database(), 'CREATE')
         THEN format('CREATE ON DATABASE %I', current_database()) END
       WHEN NOT has_schema_privilege(n.oid, 'USAGE') OR c.oid IS NULL AND NOT has_schema_privilege(n.oid, 'CREATE')
         THEN format('USAGE, CREATE ON SCHEMA %I', nspname)
       WHEN false = ANY (SELECT has_table_privilege(c.oid, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[])))
         THEN format('SELECT, INSERT, UPDATE, DELETE, TRUNCATE ON %I.%I', nspname, relname)
     END) needs (missing) WHERE missing IS NOT NULL`,
    [JSON.stringify(all)],
  );
  return grants.map(({ right, role }) =>
    fault(`Role ${role} lacks ${right}.`, `On the replica run: GRANT ${right} TO ${identifier(role)};`),
  );
}

function unsafeSetting(name: string): Finding {
  return warning(
    `The replica has ${name} off, so a power cut can lose or damage rows that were acknowledged.`,
    `Unless its storage makes up for that, run: ALTER SYSTEM SET ${name} = on; SELECT pg_reload_conf();`,
  );
}

async function lockHolders(query: Query): Promise<Finding[]> {
  const holders = await query<{ pid: number; who: string }>(`
    SELECT DISTINCT holder.pid, concat_ws(', ', holder.usename, nullif(holder.application_name, ''), holder.state) AS who
    FROM pg_stat_activity ours JOIN pg_stat_activity holder ON holder.pid = ANY (pg_blocking_pids(ours.pid))
    WHERE ours.datname = current_database() AND ours.application_name = current_setting('application_name')
      AND ours.wait_event_type = 'Lock' AND ours.query_start < now() - interval '1 second'`);
  return holders.map(({ pid, who }) =>
    fault(
      `Writes to the replica are waiting for a lock of process ${pid} (${who}).`,
      `Have it finish, or on the replica run: SELECT pg_terminate_backend(${pid});`,
    ),
  );
}
