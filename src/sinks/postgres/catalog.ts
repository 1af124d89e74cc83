import type pg from 'pg';
import type { Table } from '../../change/table.ts';
import type { Statement } from './exchange.ts';

export interface TargetColumn {
  readonly name: string;
  readonly type: string;
  /** Without its length, since a cast to a length would cut a value short in silence. */
  readonly cast: string;
  readonly generated: boolean;
  /** `GENERATED ALWAYS AS IDENTITY`, which no UPDATE may set. */
  readonly alwaysIdentity: boolean;
  /** An index, a view, a constraint or the like needs it. */
  readonly depended: boolean;
  readonly inPrimaryKey: boolean;
}

/** A table in the replica's database, as the catalog has it. */
export interface TargetTable {
  readonly oid: string;
  /** Changes when the table is truncated or rewritten. */
  readonly storage: string;
  readonly durable: boolean;
  readonly published: boolean;
  /** The name of a foreign key that changes its rows when those of another table change. */
  readonly cascade: string | null;
  readonly columns: readonly TargetColumn[];
  /** The column sets that `ON CONFLICT` can use. */
  readonly uniqueKeys: readonly (readonly string[])[];
}

/** What Tailrace noted when it last fitted a table. */
export interface Registration {
  readonly flow: string;
  readonly oid: string;
  readonly storage: string;
  readonly layout: Table;
  /** Absent where the key's index is the user's. */
  readonly keyConstraint: string | null;
  /** Raised by each change that leaves the rows in need of a copy. */
  readonly generation: number;
}

const COLUMNS = `
  SELECT attname AS name, format_type(atttypid, atttypmod) AS type, format_type(atttypid, -1) AS cast,
    attgenerated <> '' AS generated, attidentity = 'a' AS "alwaysIdentity",
    EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND attnum = ANY(indkey)) AS "inPrimaryKey",
    EXISTS (
      SELECT FROM pg_depend d WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND refobjsubid = attnum
        AND NOT (classid = 'pg_attrdef'::regclass AND deptype = 'a')
        AND NOT (classid = 'pg_constraint'::regclass AND (SELECT contype = 'n' FROM pg_constraint WHERE oid = objid))
    ) AS depended
  FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum`;

const UNIQUE_KEYS = `
  SELECT ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY(indkey[:indnkeyatts - 1])) AS key
  FROM pg_index
  WHERE indrelid = c.oid AND indisunique AND indimmediate AND indisvalid AND indpred IS NULL AND indexprs IS NULL`;

const CASCADES = `
  SELECT conname FROM pg_constraint
  WHERE conrelid = c.oid AND contype = 'f' AND NOT (confdeltype IN ('a', 'r') AND confupdtype IN ('a', 'r'))`;

export async function inspect(client: pg.Client, target: string): Promise<TargetTable | undefined> {
  const { rows } = await client.query<TargetTable>({
    // Planning it takes several times as long as running it.
    name: 'tailrace_inspect',
    text: `SELECT oid::text, relfilenode::text AS storage, relkind IN ('r', 'p') AND relpersistence = 'p' AS durable,
       EXISTS (SELECT FROM pg_publication_rel WHERE prrelid = c.oid) AS published,
       (${CASCADES} LIMIT 1) AS cascade,
       (SELECT coalesce(json_agg(found), '[]') FROM (${COLUMNS}) found) AS columns,
       (SELECT coalesce(json_agg(key), '[]') FROM (${UNIQUE_KEYS}) found) AS "uniqueKeys"
     FROM pg_class c WHERE oid = to_regclass($1)`,
    values: [target],
  });
  return rows[0];
}

export async function registrationOf(client: pg.Client, target: string): Promise<Registration | undefined> {
  const { rows } = await client.query<Registration>(
    `SELECT flow, table_oid::text AS oid, storage::text, layout, key_constraint AS "keyConstraint", generation
     FROM tailrace.replica_tables WHERE target = $1`,
    [target],
  );
  return rows[0];
}

export async function register(client: pg.Client, target: string, entry: Registration): Promise<void> {
  await client.query(
    `INSERT INTO tailrace.replica_tables VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (target)
     DO UPDATE SET (flow, table_oid, storage, layout, key_constraint, generation) = ($2, $3, $4, $5, $6, $7)`,
    [target, entry.flow, entry.oid, entry.storage, JSON.stringify(entry.layout), entry.keyConstraint, entry.generation],
  );
}

/** Keeps our own truncate or rewrite of a table from looking like somebody else's. */
export function noteStorage(target: string): Statement {
  return {
    sql: 'UPDATE tailrace.replica_tables SET storage = relfilenode FROM pg_class WHERE target = $1 AND oid = table_oid',
    values: [target],
  };
}

/** Those of these tables that somebody else has dropped, replaced, truncated or given a cascade. */
export async function tamperedWith(client: pg.Client, targets: readonly string[]): Promise<string[]> {
  const { rows } = await client.query<{ target: string }>(
    `SELECT target FROM unnest($1::text[]) target WHERE NOT EXISTS (
       SELECT FROM tailrace.replica_tables known JOIN pg_class c ON c.oid = table_oid AND relfilenode = storage
       WHERE known.target = target.target AND c.oid = to_regclass(target.target) AND NOT EXISTS (${CASCADES}))`,
    [targets],
  );
  return rows.map(({ target }) => target);
}
