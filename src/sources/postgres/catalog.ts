import type { Selection } from '../../change/selection.ts';
import type { Query } from '../../clients/postgres-session.ts';
import { resolveTypes, type ResolvedType } from './column-types.ts';
import type { Attribute, Definition } from './definition.ts';

/** A table's definition, and what decides whether it can be captured. */
export interface Entry {
  readonly definition: Definition;
  readonly access: {
    readonly published: boolean;
    /** The publication has a row filter or a column list for it. */
    readonly filtered: boolean;
    readonly unlogged: boolean;
    readonly rowSecurity: boolean;
    readonly unreadableColumns: readonly string[];
    /** The leaves whose updates and deletes would fail if they were published. */
    readonly withoutIdentity: readonly { schema: string; name: string }[];
    /** The partitions whose old rows lack some of the table's key or, if it has none, some of its columns. */
    readonly withOtherIdentity: readonly { schema: string; name: string }[];
  };
}

type Untyped = Omit<Definition, 'columns'> & { columns: Omit<Attribute, keyof ResolvedType>[] };

const TABLE_NAMES = `
  SELECT c.oid, n.nspname AS schema, c.relname AS name
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
    AND CASE WHEN EXISTS (SELECT FROM pg_publication WHERE pubname = $1 AND NOT pubviaroot)
      THEN c.relkind = 'r' ELSE NOT c.relispartition END
    AND n.nspname NOT IN ('pg_catalog', 'information_schema')`;

const identityIndex = (table: string): string => `
  FROM pg_index i WHERE i.indrelid = ${table}.oid AND i.indimmediate AND i.indisvalid
    AND CASE ${table}.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END`;

const identityNames = (table: string): string => `ARRAY(
  SELECT attname FROM pg_attribute WHERE attrelid = ${table}.oid
    AND attnum IN (SELECT unnest((i.indkey::int2[])[0:i.indnkeyatts - 1]) ${identityIndex(table)}))`;

// Columns that not every version has are read through to_jsonb. pg_partition_tree would wait for locks.
const ENTRIES = `
  WITH RECURSIVE tree (root, oid, attachment) AS (
    SELECT oid, oid, '' FROM unnest($1::oid[]) oid
    UNION ALL SELECT root, inhrelid, concat(attachment, '/', link.xmin) FROM tree JOIN pg_inherits link ON inhparent = tree.oid
      JOIN pg_class child ON child.oid = inhrelid AND child.relispartition
  ), leaves AS (
    SELECT root, bool_or(l.relpersistence = 'u') AS unlogged,
      json_agg(json_build_object('oid', l.oid::int8, 'schema', n.nspname, 'name', l.relname, 'identity', l.relreplident,
        'storage', l.relfilenode::int8, 'attachment', attachment,
        'readable', has_table_privilege(l.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')) ORDER BY l.oid) AS list,
      json_agg(json_build_object('schema', n.nspname, 'name', l.relname)) FILTER (WHERE l.relreplident = 'n'
        OR l.relreplident <> 'f' AND NOT EXISTS (SELECT ${identityIndex('l')})) AS without_identity,
      json_agg(json_build_object('schema', n.nspname, 'name', l.relname)) FILTER (WHERE l.oid <> root
        AND l.relreplident <> 'f' AND (${identityNames('l')} @> nullif(${identityNames('r')}, '{}')) IS NOT TRUE
      ) AS with_other_identity
    FROM tree JOIN pg_class l ON l.oid = tree.oid AND l.relkind = 'r' JOIN pg_namespace n ON n.oid = l.relnamespace
    JOIN pg_class r ON r.oid = root
    GROUP BY root
  ), publication AS (
    SELECT oid, pubname, coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false) AS generated
    FROM pg_publication p WHERE pubname = $2
  ), published AS (
    SELECT DISTINCT relid FROM publication, pg_get_publication_tables(pubname::text)
  )
  SELECT
    json_build_object('oid', c.oid::int8, 'database', current_database(), 'schema', n.nspname, 'name', c.relname,
      'identity', c.relreplident, 'width', c.relnatts, 'partitioned', c.relkind = 'p',
      'key', coalesce((SELECT (i.indkey::int2[])[0:i.indnkeyatts - 1] ${identityIndex('c')}), '{}'),
      'declaredKey', (SELECT (i.indkey::int2[])[0:i.indnkeyatts - 1] FROM pg_index i JOIN pg_class x ON x.oid = indexrelid
        WHERE indrelid = c.oid AND indisunique AND indexprs IS NULL ORDER BY indisprimary DESC, x.relname LIMIT 1),
      'leaves', coalesce(leaves.list, '[]'), 'membership', coalesce(m.oid::int8, 0),
      'columns', (
        SELECT coalesce(json_agg(json_build_object('number', attnum, 'name', attname, 'typeOid', atttypid::int8,
          'typmod', atttypmod, 'nullable', NOT attnotnull, 'generated', attgenerated, 'version', a.xmin,
          'default', (SELECT pg_get_expr(adbin, 0) FROM pg_attrdef
            WHERE adrelid = c.oid AND adnum = attnum AND attgenerated = ''),
          'logged', attgenerated = '' OR attgenerated = 's' AND coalesce(p.generated, false),
          'filledIn', atthasmissing OR c.relkind = 'p' AND EXISTS (SELECT FROM tree JOIN pg_attribute part
            ON part.attrelid = tree.oid AND part.attname = a.attname AND part.atthasmissing WHERE root = c.oid)
        ) ORDER BY attnum), '[]')
        FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
    ) AS definition,
    json_build_object('published', m.oid IS NOT NULL OR published.relid IS NOT NULL,
      'filtered', coalesce(to_jsonb(m) ->> 'prqual', to_jsonb(m) ->> 'prattrs') IS NOT NULL,
      'unlogged', coalesce(leaves.unlogged, false), 'rowSecurity', row_security_active(c.oid),
      'withoutIdentity', coalesce(leaves.without_identity, '[]'),
      'withOtherIdentity', coalesce(leaves.with_other_identity, '[]'),
      'unreadableColumns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        AND NOT (has_column_privilege(c.oid, attnum, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')))
    ) AS access
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN leaves ON leaves.root = c.oid
  LEFT JOIN publication p ON true
  LEFT JOIN pg_publication_rel m ON m.prpubid = p.oid AND m.prrelid = c.oid
  LEFT JOIN published ON published.relid = c.oid
  WHERE c.oid = ANY ($1) ORDER BY n.nspname, c.relname`;

/** Reads the selected tables. Tailrace's own are among them only for an outbox. */
export async function readCatalog(
  query: Query,
  wanted: { selection: Selection; publication: string; ownTables: boolean; takesOver?: boolean | undefined },
): Promise<Entry[]> {
  // Where another tool's publication sends partitions under their own names, its consumers know them as tables.
  const inherited = wanted.takesOver ? wanted.publication : null;
  const names = await query<{ oid: number; schema: string; name: string }>(TABLE_NAMES, [inherited]);
  const oids = names
    .filter((table) => (wanted.ownTables || table.schema !== 'tailrace') && wanted.selection.includes(table))
    .map((table) => table.oid);
  const rows = await query<{ definition: Untyped; access: Entry['access'] }>(ENTRIES, [oids, wanted.publication]);
  const resolve = await resolveTypes(
    query,
    rows.flatMap((row) => row.definition.columns),
  );
  return rows.map(({ definition, access }) => ({
    definition: { ...definition, columns: definition.columns.map((column) => ({ ...column, ...resolve(column) })) },
    access,
  }));
}

const versionOf = (rows: string): string =>
  `(SELECT count(*) || ':' || coalesce(sum(xmin::text::int8), 0) FROM ${rows})`;

/** Leaves out the system's tables, and temporary ones, which may come and go all the time. */
const isLasting = (oid: string): string =>
  `${oid} >= 16384 AND ${oid} NOT IN (SELECT oid FROM pg_class WHERE relpersistence = 't')`;

/** An expression that is quick to work out, and changes with any DDL that matters. */
export const CATALOG_VERSION = `concat_ws(' ', ${[
  `pg_class WHERE ${isLasting('oid')}`,
  `pg_attribute WHERE ${isLasting('attrelid')} AND attnum > 0`,
  `pg_index WHERE ${isLasting('indrelid')}`,
  'pg_namespace',
  'pg_enum',
  'pg_inherits',
  'pg_publication',
  'pg_publication_rel',
]
  .map(versionOf)
  .join(', ')})`;
