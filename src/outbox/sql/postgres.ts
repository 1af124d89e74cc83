import type { Draft } from '../message.ts';
import type { CatalogColumn, Dialect, Verdict } from './dialect.ts';
import { postgresMigrations } from './postgres-schema.ts';
import { raw, sql, type Statement } from './statement.ts';

const quote = (name: string): string => `"${name.replaceAll('"', '""')}"`;

const now = (ms = 0): Statement => sql`(statement_timestamp() + interval '${Math.round(ms)} milliseconds')`;

function among(column: CatalogColumn, values: readonly string[]): Statement {
  const name = raw(quote(column.name));
  // Only a constant array is hashed when the planner chooses to scan the table.
  if (column.kind === 'integer') return sql`${name} = ANY('{${raw(values.join())}}'::bigint[])`;
  const value = column.kind === 'bytes' ? sql`decode(value, 'hex')` : sql`value::${raw(column.type)}`;
  return sql`${name} IN (SELECT ${value} FROM json_array_elements_text(${JSON.stringify(values)}::json))`;
}

function head(table: Statement, assignment: Statement | undefined): Statement {
  return assignment ? sql`UPDATE ${table} SET ${assignment}` : sql`DELETE FROM ${table}`;
}

function emitOne({ id, aggregate, key, type, text, hex, headers }: Draft): Statement {
  const bytes = hex === null ? raw('NULL') : sql`decode(${hex}, 'hex')`;
  return sql`emit(${aggregate}, ${key}, ${type}, ${text}, ${headers}::jsonb, ${id}::uuid, ${bytes})`;
}

export const postgres: Dialect = {
  name: 'postgresql',
  migrations: postgresMigrations,
  script: (statements) => statements.map((statement) => `${statement};\n`).join('\n'),
  migrating: (_, transaction, work) =>
    transaction(async (run) => {
      await run(sql`SELECT pg_advisory_xact_lock(hashtext('tailrace migration'))::text`);
      await work(run);
    }),

  quote,
  binding: ['', '::text'],
  encode: (value) => value,
  decode: (rows) => rows,

  now,
  localNow: now,
  epochMs: (time) => sql`(extract(epoch FROM ${time}::timestamptz) * 1000)::bigint`,
  text: (value) => sql`(${value})::text`,
  hex: (bytes) => sql`encode(${bytes}, 'hex')`,
  bytes: (value) => sql`decode(${value?.toString('hex') ?? null}, 'hex')`,
  shard: (key, shards) => sql`(hashtext(coalesce(${key}::text, '')) & ${shards - 1})`,

  async columns(run, schema, table) {
    const rows = await run<Record<'name' | 'type' | 'kind' | 'sole' | 'counts', string>>(sql`
      SELECT a.attname::text AS name, format_type(a.atttypid, a.atttypmod) AS type,
        CASE WHEN a.atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) THEN 'integer'
          WHEN a.atttypid = 'bytea'::regtype THEN 'bytes' ELSE 'other' END AS kind,
        EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p' AND conkey = ARRAY[a.attnum])::text AS sole,
        EXISTS (SELECT FROM pg_sequence WHERE seqcache = 1 AND seqincrement > 0
          AND seqrelid = pg_get_serial_sequence(c.oid::regclass::text, a.attname)::regclass)::text AS counts
      FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
      WHERE n.nspname = ${schema} AND c.relname = ${table} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`);
    return rows.map(({ name, type, kind, sole, counts }) => ({
      name,
      type,
      kind: kind as CatalogColumn['kind'],
      primary: sole === 'true',
      counts: counts === 'true',
    }));
  },
  defaultSchema: () => Promise.resolve('public'),
  value: ({ kind, type }, text) =>
    kind === 'integer' ? raw(text) : kind === 'bytes' ? sql`decode(${text}, 'hex')` : sql`${text}::${raw(type)}`,
  among,
  change: (table, column, values, assignment) => sql`${head(table, assignment)} WHERE ${among(column, values)}`,
  async changeSome(run, { table, key, where, limit, assignment }) {
    const [row] = await run(sql`
      WITH chosen AS MATERIALIZED (SELECT ${key} FROM ${table} WHERE ${where} LIMIT ${limit} FOR UPDATE SKIP LOCKED),
        changed AS (${head(table, assignment)} WHERE (${key}) IN (SELECT * FROM chosen) RETURNING 1)
      SELECT count(*)::text AS count FROM changed`);
    return Number(row!.count) === limit;
  },
  async insertNew(run, insert) {
    return (await run(sql`${insert} ON CONFLICT DO NOTHING RETURNING '' AS inserted`)).length > 0;
  },
  // Drawing a number locks the sequence until the transaction has ended. A prepared one changes its name, and has no pid.
  writers: (table, column) => sql`(
    SELECT string_agg(CASE WHEN pid IS NULL THEN 'prepared' ELSE virtualtransaction END, ' ') FROM pg_locks
    WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND relation = (SELECT pg_get_serial_sequence(${table}, ${column})::regclass) AND mode = 'RowExclusiveLock')`,

  async emit(run, schema, events) {
    const call = events.length === 1 ? emitOne(events[0]!) : sql`emit_all(${JSON.stringify(events)}::json)`;
    // A statement that begins with a transaction id is inside a transaction. If there is none, this one takes an id and
    // writes nothing, so that a second try can tell. No driver's word is needed, and none can be out of date.
    const statement = sql`SELECT CASE WHEN pg_current_xact_id_if_assigned() IS NULL
      THEN nullif(left(pg_current_xact_id()::text, 0), '') ELSE ${schema}.${call}::text END AS done`;
    return (await run(statement))[0]!.done !== null || (await run(statement))[0]!.done !== null;
  },
  async admit(run, schema, consumer, events) {
    const { id, keyHash } = events[0]!;
    const rows = await run<{ verdict: Verdict }>(
      events.length === 1
        ? sql`SELECT ${schema}.admit(${consumer}, ${id}, ${keyHash}) AS verdict`
        : sql`SELECT ${schema}.admit(${consumer}, id, "keyHash") AS verdict
            FROM json_to_recordset(${JSON.stringify(events)}::json) AS e(id text, "keyHash" text)`,
    );
    return rows.map((row) => row.verdict);
  },
  stillOpen: () => sql`SELECT '' AS open`,
};
