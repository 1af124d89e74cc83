import { randomBytes, randomUUID } from 'node:crypto';
import { verdictsOf, type Admission, type Verdict } from './admission.ts';
import type { Along, CatalogColumn, Dialect } from './dialect.ts';
import { postgresMigrations } from './postgres-schema.ts';
import { frequent, join, raw, sql, type Run, type Statement, type Value } from './statement.ts';

/** No user can know it. */
const NULL_MARK = `\x1e${randomBytes(6).toString('base64url')}`;
const MAX_RANGES = 8;

const quote = (name: string): string => `"${name.replaceAll('"', '""')}"`;

const now = (ms = 0): Statement => sql`(statement_timestamp() + interval '${Math.round(ms)} milliseconds')`;

/** Runs of neighbours become ranges, which hold nothing else, and keep the planner to the index. */
function amongIntegers(name: Statement, values: readonly string[]): Statement {
  const ranges: [number, number][] = [];
  for (const value of values) {
    const number = Number(value);
    if (!Number.isSafeInteger(number)) return sql`${name} = ANY('{${raw(values.join())}}'::bigint[])`;
    const last = ranges.at(-1);
    if (last?.[1] === number - 1) last[1] = number;
    else ranges.push([number, number]);
  }
  const within = (low: number, high: number): Statement => sql`${name} BETWEEN ${low} AND ${high}`;
  if (ranges.length <= MAX_RANGES)
    return sql`(${join(
      ranges.map(([low, high]) => within(low, high)),
      ' OR ',
    )})`;
  const bounds = ranges.reduce(([low, high], range) => [Math.min(low, range[0]), Math.max(high, range[1])]);
  return sql`${within(...bounds)} AND ${name} = ANY('{${raw(values.join())}}'::bigint[])`;
}

function among(column: CatalogColumn, values: readonly string[]): Statement {
  const name = raw(quote(column.name));
  if (column.kind === 'integer') return amongIntegers(name, values);
  const value = column.kind === 'bytes' ? sql`decode(value, 'hex')` : sql`value::${raw(column.type)}`;
  return sql`${name} IN (SELECT ${value} FROM json_array_elements_text(${JSON.stringify(values)}::json))`;
}

const unlessTaken = (insert: Statement): Statement => sql`${insert} ON CONFLICT DO NOTHING RETURNING '' AS inserted`;

function following(along: Along, select: Statement): Statement {
  if ('update' in along) return sql`WITH along AS (${along.update}) ${select}`;
  return sql`WITH along AS (${unlessTaken(along.insert)}) ${select} FROM along`;
}

function head(table: Statement, assignment: Statement | undefined): Statement {
  return assignment ? sql`UPDATE ${table} SET ${assignment}` : sql`DELETE FROM ${table}`;
}

/**
 * Takes all the cells as one text, since a driver spends more on making rows than the server does on finding them. If a
 * value holds the separator, the count is off, and the rows are read again with one that no value holds.
 */
async function first(run: Run, limit: number, cells: readonly Statement[], from: Statement): Promise<Value[]> {
  for (let separator = '\x1f'; ; separator = `\x1f${randomUUID()}`) {
    const between = raw(`'${separator}'`);
    const line = sql`concat_ws(${between}, ${join(cells.map((cell) => sql`coalesce(${cell}, '${raw(NULL_MARK)}')`))})`;
    // A limit that the planner cannot see makes it follow the index. With no statistics, it would sort the whole backlog.
    const [row] = await run(sql`
      SELECT count(*)::text AS lines, string_agg(line, ${between}) AS joined
      FROM (SELECT ${line} AS line FROM (SELECT * FROM ${from} LIMIT (SELECT ${limit})) event) page`);
    const values: Value[] = row!.joined?.split(separator) ?? [];
    if (values.length !== Number(row!.lines) * cells.length) continue;
    for (let at = 0; at < values.length; at++) if (values[at] === NULL_MARK) values[at] = null;
    return values;
  }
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
  concat: (left, right) => sql`${left} || ${right}`,
  hex: (bytes) => sql`encode(${bytes}, 'hex')`,
  bytes: (value) => sql`decode(${value?.toString('hex') ?? null}, 'hex')`,
  shard: (key, shards) => sql`(hashtext(coalesce(${key}::text, '')) & ${shards - 1})`,

  async columns(run, schema, table) {
    const ofSequence = sql`FROM pg_sequence WHERE seqrelid = pg_get_serial_sequence(c.oid::regclass::text, a.attname)::regclass`;
    const rows = await run<Record<'name' | 'type' | 'kind' | 'sole' | 'counts' | 'blocks' | 'always', string>>(sql`
      SELECT a.attname::text AS name, format_type(a.atttypid, a.atttypmod) AS type,
        CASE WHEN a.atttypid IN ('int2'::regtype, 'int4'::regtype, 'int8'::regtype) THEN 'integer'
          WHEN a.atttypid = 'bytea'::regtype THEN 'bytes' ELSE 'other' END AS kind,
        EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p' AND conkey = ARRAY[a.attnum])::text AS sole,
        (SELECT seqcache = 1 AND seqincrement = 1 ${ofSequence})::text AS counts,
        (SELECT seqrelid::regclass::text ${ofSequence} AND (seqcache > 1 OR seqincrement > 1)) AS blocks,
        (a.attidentity = 'a')::text AS always
      FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
      WHERE n.nspname = ${schema} AND c.relname = ${table} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`);
    return rows.map(({ name, type, kind, sole, counts, blocks, always }) => ({
      name,
      type,
      kind: kind as CatalogColumn['kind'],
      primary: sole === 'true',
      counts: counts === 'true',
      blocksFrom: blocks ?? undefined,
      generated: always === 'true',
    }));
  },
  defaultSchema: () => Promise.resolve('public'),
  first,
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
    const statement = unlessTaken(insert);
    return (await run(insert.frequent ? frequent(statement) : statement)).length > 0;
  },
  // Drawing a number locks the sequence until the transaction has ended. A prepared one changes its name, and has no pid.
  writers: (table, column) => sql`(
    SELECT string_agg(CASE WHEN pid IS NULL THEN 'prepared' ELSE virtualtransaction END, ' ') FROM pg_locks
    WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND relation = (SELECT pg_get_serial_sequence(${table}, ${column})::regclass) AND mode = 'RowExclusiveLock')`,

  async emit(run, schema, events, along) {
    const one = events.length === 1 && events[0]!.hex === null && events[0]!;
    const call = one
      ? sql`SELECT ${schema}.write_one(${one.id}, ${one.aggregate}, ${one.key}, ${one.type}, ${one.text}, ${one.headers}) AS done`
      : sql`SELECT ${schema}.write_all(${JSON.stringify(events)}::json) AS done`;
    const statement = frequent(along ? following(along, call) : call);
    const [row] = await run(statement);
    if (!row) return 'taken';
    // The server tells whether a transaction is open, in two tries at most. A driver's word can be out of date.
    return row.done !== null || (await run(statement))[0]!.done !== null ? 'written' : 'no transaction';
  },
  async admit(run, schema, consumer, events) {
    if (events.length === 1) {
      const [{ id, keyHash }] = events as [Admission];
      const [row] = await run<{ verdict: Verdict }>(
        frequent(sql`SELECT ${schema}.admit(${consumer}, ${id}, ${keyHash}) AS verdict`),
      );
      return [row!.verdict];
    }
    const [row] = await run(sql`
      WITH recorded AS (
        INSERT INTO ${schema}.inbox (consumer, event_id)
        SELECT ${consumer}, json_array_elements_text(${JSON.stringify(events.map(({ id }) => id))}::json)
        ON CONFLICT DO NOTHING RETURNING event_id)
      SELECT coalesce(json_agg(event_id), '[]')::text AS ids FROM recorded`);
    const recorded = new Set(JSON.parse(row!.ids!) as string[]);
    return verdictsOf(
      run,
      schema,
      consumer,
      events,
      events.map(({ id }) => recorded.delete(id)),
    );
  },
  stillOpen: () => sql`SELECT '' AS open`,
};
