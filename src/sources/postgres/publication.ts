import { messageOf, TailraceError } from '../../change/error.ts';
import type { TableName } from '../../change/table.ts';
import type { Query } from '../../clients/postgres-session.ts';
import { identifier, literal, qualified, sqlState } from '../../clients/postgres.ts';

/** Tells the publications that we may alter and drop from those of a migration, whatever their names. */
const OUR_COMMENT = 'Made by Tailrace, and removed by "tailrace teardown".';
const INSUFFICIENT_PRIVILEGE = '42501';
/** Since the catalog was read, a table or a schema has gone, or another process has made the same change. */
const OVERTAKEN = new Set(['42P01', '3F000', '42704', '42710', '23505']);

export interface Publication {
  readonly oid: string;
  readonly ours: boolean;
  readonly viaRoot: boolean;
  readonly inserts: boolean;
  readonly allOperations: boolean;
  readonly tables: readonly (TableName & { readonly oid: number })[];
}

export async function readPublication(query: Query, name: string): Promise<Publication | undefined> {
  const [publication] = await query<Publication>(
    `SELECT p.oid::text, obj_description(p.oid, 'pg_publication') IS NOT DISTINCT FROM $2 AS ours,
       pubviaroot AS "viaRoot", pubinsert AS inserts,
       pubinsert AND pubupdate AND pubdelete AND pubtruncate AS "allOperations",
       (SELECT coalesce(json_agg(json_build_object('oid', c.oid::int8, 'schema', nspname, 'name', relname)), '[]')
         FROM pg_publication_rel JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace
         WHERE prpubid = p.oid) AS tables
     FROM pg_publication p WHERE pubname = $1`,
    [name, OUR_COMMENT],
  );
  return publication;
}

/** Without ONLY, tables that inherit from these would be published too, unchecked. */
const tableList = (tables: readonly TableName[]): string =>
  tables.map((table) => `ONLY ${qualified(table)}`).join(', ');

export function createPublicationSql(
  name: string,
  tables: readonly TableName[],
  kind: { version: number; insertsOnly: boolean },
): string {
  const settings = [
    'publish_via_partition_root = true',
    ...(kind.insertsOnly ? [`publish = 'insert'`] : []),
    ...(kind.version >= 18 ? ['publish_generated_columns = stored'] : []),
  ];
  const members = tables.length > 0 ? ` FOR TABLE ${tableList(tables)}` : '';
  return `CREATE PUBLICATION ${identifier(name)}${members} WITH (${settings.join(', ')});`;
}

export function alterPublicationSql(name: string, verb: 'ADD' | 'DROP', tables: readonly TableName[]): string {
  return tables.length > 0 ? `ALTER PUBLICATION ${identifier(name)} ${verb} TABLE ${tableList(tables)};` : '';
}

export function claimPublicationSql(name: string): string {
  return `COMMENT ON PUBLICATION ${identifier(name)} IS ${literal(OUR_COMMENT)};`;
}

/** Which of these tables a change of the publication would have to wait for. Autovacuum has no user, and gives way. */
export async function lockedAmong(query: Query, oids: readonly number[]): Promise<Set<number>> {
  if (oids.length === 0) return new Set();
  const locks = await query<{ relation: number }>(
    `SELECT relation FROM pg_locks l
     WHERE relation = ANY ($1) AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
       AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock', 'SIReadLock')
       AND NOT EXISTS (SELECT FROM pg_stat_activity a WHERE a.pid = l.pid AND usesysid IS NULL)`,
    [oids],
  );
  return new Set(locks.map(({ relation }) => relation));
}

export async function changePublication(query: Query, sql: string): Promise<void> {
  try {
    await query(sql);
  } catch (cause) {
    if (OVERTAKEN.has(sqlState(cause) ?? '')) throw new TailraceError('unavailable', messageOf(cause), { cause });
    if (sqlState(cause) !== INSUFFICIENT_PRIVILEGE) throw cause;
    throw new TailraceError('setup', `This role may not publish the tables. ${messageOf(cause)}`, {
      remedy: `Have the tables' owner run what "tailrace sql" prints.`,
      cause,
    });
  }
}

/** Returns whether there was one of ours to drop. */
export async function dropPublication(query: Query, name: string): Promise<boolean> {
  const ours = (await readPublication(query, name))?.ours ?? false;
  if (ours) await query(`DROP PUBLICATION IF EXISTS ${identifier(name)}`);
  return ours;
}
