import type { Key } from '../../change/key.ts';
import type { Row } from '../../change/row.ts';
import type { Selection } from '../../change/selection.ts';
import type { Table } from '../../change/table.ts';
import { refuseExcluded } from '../../change/view-exclusion.ts';
import type { Views } from '../../change/view.ts';
import type { Query } from '../../clients/postgres-session.ts';
import type { RowHandler } from '../../clients/postgres-wire.ts';
import { identifier, literal, qualified } from '../../clients/postgres.ts';
import { resolveTypes, type ResolvedType, type TypeUse } from './column-types.ts';
import { CellReader, cellText, WirePool } from './row-queries.ts';
import { traceView, type PostgresLineage } from './view-lineage.ts';

interface Described {
  oid: number;
  database: string;
  schema: string;
  name: string;
  columns: (TypeUse & { name: string })[];
}

/** A view is the application's query, and the functions that it calls may count on the usual settings. */
const SETTINGS = 'SET LOCAL search_path TO DEFAULT; SET LOCAL enable_seqscan TO DEFAULT';

const DESCRIBE = `
  SELECT c.oid, current_database() AS database, nspname AS schema, relname AS name,
    (SELECT json_agg(json_build_object('name', attname, 'typeOid', atttypid::int8, 'typmod', atttypmod) ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0) AS columns
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind = 'v' AND lower(nspname || '.' || relname) IN (lower($1), lower('public.' || $1))
  ORDER BY $1 IN (relname, nspname || '.' || relname) DESC LIMIT 1`;

const COLUMNS = `(SELECT string_agg(concat(attname, ' ', format_type(atttypid, atttypmod)), ',' ORDER BY attnum)
  FROM pg_attribute WHERE attrelid = c.oid)`;

/** The texts and the columns of the view and of those that it is built on, and what its lineage adds to them. */
const DEFINITION = `
  WITH RECURSIVE used (oid) AS (
    SELECT to_regclass($1)::oid
    UNION SELECT refobjid FROM used JOIN pg_rewrite r ON ev_class = used.oid
      JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid AND refclassid = 'pg_class'::regclass
  )
  SELECT md5(string_agg(pg_get_viewdef(oid) || ${COLUMNS}, ';' ORDER BY relname, oid) || concat(
    (SELECT string_agg(concat(prosrc, to_jsonb(p) ->> 'prosqlbody'), ';' ORDER BY oid) FROM pg_proc p WHERE oid = ANY ($2)),
    (SELECT string_agg(concat(relname, pg_get_viewdef(oid), ${COLUMNS}), ';' ORDER BY oid) FROM pg_class c WHERE oid = ANY ($3))
  )) AS text
  FROM used JOIN pg_class c USING (oid) WHERE relkind = 'v'`;

export class PostgresViews implements Views {
  readonly #query: Query;
  readonly #selection: Selection;
  readonly #pool: WirePool;
  readonly #types = new WeakMap<object, ResolvedType>();
  readonly #lineages = new WeakMap<Table['columns'], PostgresLineage>();

  constructor(url: string, query: Query, selection: Selection) {
    this.#query = query;
    this.#selection = selection;
    this.#pool = new WirePool(url);
  }

  async describe(name: string): Promise<Table | undefined> {
    const [found] = await this.#query<Described>(DESCRIBE, [name]);
    if (!found) return undefined;
    const { oid, ...view } = found;
    this.#selection.checkColumns(view);
    const lineage = await traceView(this.#query, oid);
    refuseExcluded(view, lineage, this.#selection);
    const resolve = await resolveTypes(this.#query, view.columns);
    const included = view.columns.filter((column) => !this.#selection.excludes(view, column.name));
    const columns = included.map((use) => {
      const resolved = resolve(use);
      const { type, nativeType, builtIn } = resolved;
      const column = { name: use.name, id: use.name, type, nativeType, builtIn, nullable: true, generated: false };
      this.#types.set(column, resolved);
      return column;
    });
    this.#lineages.set(columns, lineage);
    return { ...view, dialect: 'postgresql', columns, key: [], oldRow: 'key' };
  }

  async definition(view: Table): Promise<string | undefined> {
    const { functions, relations } = this.#lineages.get(view.columns)!;
    const [row] = await this.#query<{ text: string | null }>(DEFINITION, [qualified(view), functions, relations]);
    return row?.text ?? undefined;
  }

  keysAfter(view: Table, after: Key | undefined, limit: number): Promise<Key[]> {
    const above =
      after === undefined ? 'true' : this.#compare(view, view.key[0]!, '>', (type) => `${literal(after)}::${type}`);
    return this.#keys(view, `${above} ORDER BY 1 LIMIT ${limit}`);
  }

  keysWith(view: Table, column: number, values: readonly string[]): Promise<Key[]> {
    return this.#keys(
      view,
      this.#compare(view, column, '=', (type) => `ANY (${textArray(values)}::${type}[])`),
    );
  }

  /** One query, which loops over the keys. The planner takes one key into a view's grouped subqueries, but not a list. */
  async rows(view: Table, keys: readonly Key[]): Promise<Row[]> {
    const rows: Row[] = [];
    const cells = new CellReader(view.columns.map(() => true));
    const columns = view.columns.map(({ name }) => `t.${identifier(name)}`).join();
    const matches = this.#compare(view, view.key[0]!, '=', (type) => `wanted.key::${type}`);
    await this.#select(
      `SELECT t.* FROM unnest(${textArray(keys)}::text[]) wanted (key),
         LATERAL (SELECT ${columns} FROM ${qualified(view)} t WHERE ${matches} OFFSET 0) t`,
      (bytes, at) => rows.push(cells.read(bytes, at)),
    );
    return rows;
  }

  close(): void {
    this.#pool.close();
  }

  #compare(view: Table, at: number, operator: string, operand: (type: string) => string): string {
    const column = view.columns[at]!;
    const { castTo, operatorSchema } = this.#types.get(column)!;
    return `t.${identifier(column.name)}::${castTo} OPERATOR(${identifier(operatorSchema)}.${operator}) ${operand(castTo)}`;
  }

  async #keys(view: Table, rest: string): Promise<Key[]> {
    const keys: Key[] = [];
    const key = `t.${identifier(view.columns[view.key[0]!]!.name)}`;
    const sql = `SELECT ${key} FROM ${qualified(view)} t WHERE ${key} IS NOT NULL AND ${rest}`;
    await this.#select(sql, (bytes, at) => keys.push(cellText(bytes, at)));
    return keys;
  }

  async #select(sql: string, onRow: RowHandler): Promise<void> {
    const wire = await this.#pool.take();
    await wire.query(`${SETTINGS}; ${sql}`, onRow).finally(() => this.#pool.give(wire));
  }
}

/** One literal is far quicker to parse than a literal for each element. */
function textArray(values: readonly string[]): string {
  return literal(`{${values.map((value) => `"${value.replaceAll(/["\\]/g, '\\$&')}"`).join()}}`);
}
