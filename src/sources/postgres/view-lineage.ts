import type { Doubt, Lineage, Read } from '../../change/view-exclusion.ts';
import type { Query } from '../../clients/postgres-session.ts';

export interface PostgresLineage extends Lineage {
  /** The OIDs of what can change the view's values while its text stays the same. */
  readonly functions: readonly number[];
  readonly relations: readonly number[];
}

/** A view's query or a function. */
interface Code {
  readonly catalog: 'pg_rewrite' | 'pg_proc';
  readonly oid: number;
  readonly name: string;
  /** What the server keeps of it parsed, as a pg_node_tree. For that much, pg_depend lists the columns. */
  readonly tree: string;
  /** What it keeps as text only. */
  readonly text: string;
  readonly isOpaque?: boolean;
}

/** What comes with the server has a lower OID. */
const FIRST_USER_OID = 16384;
const RECORD_OID = 2249;
/** The compiled functions, of the server and its contrib modules, that run a query or read a table that they are given. */
const RUNS_QUERIES =
  '^((query|table|cursor|schema|database)_to_xml|ts_stat$|ts_rewrite$|dblink|crosstab|connectby$|xpath_table$)';

const RULE = `
  SELECT 'pg_rewrite' AS catalog, oid, ev_class::regclass::text AS name, ev_action::text AS tree, '' AS text
  FROM pg_rewrite WHERE ev_class = $1 AND ev_type = '1'`;

/** The other relations that the code depends on, or that its words could name. */
const RELATIONS = `
  SELECT c.oid, reltype AS "rowType", array_remove(array_agg(refobjsubid), NULL) AS numbers,
    lower(relname) = ANY ($3) AS "isInText"
  FROM pg_class c LEFT JOIN pg_depend
    ON classid = $1::regclass AND objid = $2 AND refclassid = 'pg_class'::regclass AND refobjid = c.oid
  WHERE (objid IS NOT NULL OR lower(relname) = ANY ($3)) AND c.oid >= ${FIRST_USER_OID}
    AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
    AND NOT EXISTS (SELECT FROM pg_rewrite r WHERE $1::regclass = 'pg_rewrite'::regclass AND r.oid = $2 AND ev_class = c.oid)
  GROUP BY c.oid, reltype, relname ORDER BY c.oid`;

/** Likewise its functions, but for those that can be trusted to read their arguments only. Before 14, none is parsed. */
const FUNCTIONS = `
  WITH used AS (SELECT refclassid, refobjid FROM pg_depend WHERE classid = $1::regclass AND objid = $2)
  SELECT 'pg_proc' AS catalog, p.oid, p.oid::regproc::text AS name,
    concat(to_jsonb(p) ->> 'prosqlbody', proargdefaults) AS tree,
    CASE WHEN lanname IN ('sql', 'plpgsql') THEN prosrc ELSE '' END AS text,
    prokind <> 'a' AND (lanname NOT IN ('sql', 'plpgsql') OR prosrc ~* '\\m(execute\\M|u&")') AS "isOpaque"
  FROM pg_proc p JOIN pg_language l ON l.oid = prolang
  WHERE (p.oid = ANY ($4) OR lower(proname) = ANY ($3)
      OR p.oid IN (SELECT refobjid FROM used WHERE refclassid = 'pg_proc'::regclass)
      OR p.oid IN (SELECT oprcode FROM pg_operator o WHERE strpos($5, oprname) > 0
        OR o.oid IN (SELECT refobjid FROM used WHERE refclassid = 'pg_operator'::regclass)))
    AND CASE WHEN lanname IN ('c', 'internal') AND prokind <> 'a' THEN proname ~ '${RUNS_QUERIES}'
      ELSE p.oid >= ${FIRST_USER_OID} AND NOT (provolatile = 'i'
        AND EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')) END
  ORDER BY p.oid`;

/** A relation's rows are also those of the tables that it is a partition of, and those of its descendants. */
const READS = `
  WITH RECURSIVE above (oid) AS (
    SELECT $1::oid UNION SELECT inhparent FROM above JOIN pg_class c USING (oid) JOIN pg_inherits ON inhrelid = c.oid
    WHERE relispartition
  ), below (oid) AS (SELECT $1::oid UNION SELECT inhrelid FROM below JOIN pg_inherits ON inhparent = below.oid)
  SELECT nspname AS schema, relname AS name, (
    SELECT coalesce(json_agg(json_build_object('name', attname,
      'inKey', EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND attnum = ANY (indkey)),
      'isRead', attname IN (SELECT attname FROM pg_attribute WHERE attrelid = $1 AND attnum = ANY ($2))) ORDER BY attnum), '[]')
    FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns
  FROM (TABLE above UNION TABLE below) family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
  ORDER BY c.oid <> $1, c.oid`;

const REWRITE = 'Write it into the view, or as a LANGUAGE sql function with a BEGIN ATOMIC body (PostgreSQL 14).';

/** Follows a view through the views and the functions that it uses. Where unsure, it finds too much. */
export async function traceView(query: Query, view: number): Promise<PostgresLineage> {
  const reads: Read[] = [];
  const unknown: Doubt[] = [];
  const relations: number[] = [];
  const functions: number[] = [];
  const found = new Map<string, Code>();
  const add = (codes: readonly Code[]): void => codes.forEach((code) => found.set(code.catalog + code.oid, code));

  add(await query<Code>(RULE, [view]));
  // The loop also visits what is added meanwhile, and each once.
  for (const code of found.values()) {
    const { catalog, oid, name, tree, text } = code;
    if (catalog === 'pg_proc') functions.push(oid);
    if (code.isOpaque) {
      unknown.push({ cause: `calls ${name}, whose queries are not known before it runs`, remedy: REWRITE });
    }
    const words = [...(text.match(/[\w$\x80-\uffff]+/g) ?? []), ...text.split('"')].map((word) => word.toLowerCase());
    type Relation = { oid: number; rowType: number; numbers: number[]; isInText: boolean };
    for (const relation of await query<Relation>(RELATIONS, [catalog, oid, words])) {
      const wholly = relation.isInText
        ? { cause: `calls ${name}, whose body is kept as text`, remedy: REWRITE }
        : wholeRowsIn(code, relation.rowType);
      // A view's text shows neither what a whole row holds, nor what lies behind a function.
      if (wholly || functions.length > 0) relations.push(relation.oid);
      for (const read of await query<Read>(READS, [relation.oid, relation.numbers])) reads.push({ ...read, wholly });
      add(await query<Code>(RULE, [relation.oid]));
    }
    add(await query<Code>(FUNCTIONS, [catalog, oid, words, numbersIn(tree, /:funcid (\d+)/g), text]));
  }
  return { reads, unknown, functions, relations };
}

/** pg_depend has no entry for a whole row. In the tree it is column 0, of its table's type or, for a join, of none. */
function wholeRowsIn({ name, tree }: Code, rowType: number): Doubt | undefined {
  const types = numbersIn(tree, /:varattno 0 :vartype (\d+)/g);
  const hasNamedJoin = tree.includes('} :rtindex ');
  if (!types.includes(rowType) && !(hasNamedJoin && types.includes(RECORD_OID))) return undefined;
  return {
    cause: `uses a whole row (in ${name})`,
    remedy: "Name the columns that it needs: jsonb_build_object('id', p.id) in place of to_jsonb(p).",
  };
}

function numbersIn(tree: string, pattern: RegExp): number[] {
  return Array.from(tree.matchAll(pattern), ([, digits]) => Number(digits));
}
