import { TailraceError } from '../../change/error.ts';
import { verdictsOf } from './admission.ts';
import type { CatalogColumn, Dialect } from './dialect.ts';
import { hasDriverCode } from './error-code.ts';
import { mysqlMigrations } from './mysql-schema.ts';
import { join, raw, sql, type Run, type Statement } from './statement.ts';

const DUPLICATE_KEY = /^1062$/;
const NOT_PREPARABLE = /^1295$/;
const NO_TRANSACTION = /^1179$/;

const quote = (name: string): string => `\`${name.replaceAll('`', '``')}\``;

/** As bytes, which no connection's character set can spoil. */
const text = (value: Statement): Statement => sql`CAST(CONVERT(${value} USING utf8mb4) AS BINARY)`;

const after = (clock: string, ms: number): Statement =>
  sql`(${raw(clock)} + INTERVAL ${Math.round(ms * 1000)} MICROSECOND)`;

function value({ kind, type }: CatalogColumn, content: string): Statement {
  if (kind !== 'other') return kind === 'integer' ? raw(content) : sql`UNHEX(${content})`;
  const [, charset, collation] = /CHARACTER SET (\w+) COLLATE (\w+)$/.exec(type) ?? [];
  return charset ? sql`CONVERT(${content} USING ${raw(charset)}) COLLATE ${raw(collation!)}` : sql`${content}`;
}

function list(column: CatalogColumn, values: readonly string[]): { rows: Statement; matches: Statement } {
  const isBytes = column.kind === 'bytes';
  const type = raw(isBytes ? 'TEXT' : column.type);
  return {
    rows: sql`JSON_TABLE(${JSON.stringify(values)}, '$[*]' COLUMNS (chosen ${type} PATH '$')) AS list`,
    matches: sql`${raw(quote(column.name))} = ${raw(isBytes ? 'UNHEX(chosen)' : 'chosen')}`,
  };
}

/** Joins from the chosen keys, since a scan under REPEATABLE READ would lock the gap in which the application inserts. */
function changeJoined(rows: Statement, table: Statement, on: Statement, assignment?: Statement): Statement {
  const joined = sql`${rows} STRAIGHT_JOIN ${table} AS target FORCE INDEX (PRIMARY) ${on}`;
  return assignment ? sql`UPDATE ${joined} SET ${assignment}` : sql`DELETE target FROM ${joined}`;
}

async function insertNew(run: Run, insert: Statement): Promise<boolean> {
  // INSERT IGNORE would also cut values short, and ON DUPLICATE KEY counts a repeat as a row.
  try {
    await run(insert);
    return true;
  } catch (error) {
    if (hasDriverCode(error, DUPLICATE_KEY)) return false;
    throw error;
  }
}

export const mysql: Dialect = {
  name: 'mysql',
  migrations: mysqlMigrations,
  script: (statements) =>
    statements
      .map((statement) => (statement.includes(';') ? `DELIMITER //\n${statement}//\nDELIMITER ;\n` : `${statement};\n`))
      .join('\n'),
  migrating: (run, _, work) =>
    work(run).catch((cause: unknown) => {
      if (!hasDriverCode(cause, NOT_PREPARABLE)) throw cause;
      throw new TailraceError(
        'setup',
        'This driver prepares every statement, and MySQL cannot prepare CREATE PROCEDURE.',
        {
          remedy:
            'Migrate through a Prisma client whose adapter has { useTextProtocol: true }, or apply what "tailrace sql" prints.',
          cause,
        },
      );
    }),

  quote,
  // Drivers escape values on the client, which is right only for some SQL modes and character sets. Base64 always is.
  binding: ['CONVERT(FROM_BASE64(', ') USING utf8mb4)'],
  encode: (content) => Buffer.from(content).toString('base64'),
  decode(rows) {
    for (const row of rows as Record<string, unknown>[]) {
      for (const name in row) {
        const cell = row[name];
        if (cell instanceof Uint8Array) row[name] = Buffer.from(cell.buffer, cell.byteOffset, cell.length).toString();
      }
    }
    return rows;
  },

  now: (ms = 0) => after('UTC_TIMESTAMP(6)', ms),
  localNow: (ms = 0) => after('NOW(6)', ms),
  epochMs: (time, local) =>
    local
      ? sql`FLOOR(UNIX_TIMESTAMP(${time}) * 1000)`
      : sql`(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', ${time}) DIV 1000)`,
  text,
  concat: (left, right) => sql`CONCAT(${left}, ${right})`,
  hex: (bytes) => text(sql`LOWER(HEX(${bytes}))`),
  bytes: (value) => sql`UNHEX(${value?.toString('hex') ?? null})`,
  shard: (key, shards) => sql`(CRC32(COALESCE(${key}, '')) & ${shards - 1})`,

  async columns(run, schema, table) {
    const rows = await run(sql`
      SELECT ${text(sql`column_name`)} AS name, ${text(sql`column_type`)} AS type, ${text(sql`column_key`)} AS role,
        ${text(sql`extra`)} AS extra, ${text(sql`character_set_name`)} AS charset, ${text(sql`collation_name`)} AS rules
      FROM information_schema.columns
      WHERE table_schema = CAST(${schema} AS BINARY) AND table_name = CAST(${table} AS BINARY) ORDER BY ordinal_position`);
    const keyWidth = rows.filter((row) => row.role === 'PRI').length;
    return rows.map(({ name, type, role, extra, charset, rules }) => ({
      name: name!,
      type: charset ? `${type} CHARACTER SET ${charset} COLLATE ${rules}` : type!,
      kind: /^\w*int\b/.test(type!) ? 'integer' : /^\w*(binary|blob)/.test(type!) ? 'bytes' : 'other',
      primary: role === 'PRI' && keyWidth === 1,
      counts: extra!.includes('auto_increment'),
    }));
  },
  defaultSchema: async (run) => (await run(sql`SELECT ${text(sql`DATABASE()`)} AS name`))[0]!.name ?? '',
  async first(run, limit, cells, from) {
    const columns = join(cells.map((cell, at) => sql`${cell} AS c${at}`));
    return (await run(sql`SELECT ${columns} FROM ${from} LIMIT ${limit}`)).flatMap((row) => Object.values(row));
  },
  value,
  among: (column, values) => sql`${raw(quote(column.name))} IN (${join(values.map((item) => value(column, item)))})`,
  change(table, column, values, assignment) {
    const { rows, matches } = list(column, values);
    return changeJoined(rows, table, sql`ON ${matches}`, assignment);
  },
  async changeSome(run, { table, key, where, limit, assignment }) {
    const matching = sql`SELECT ${key} FROM ${table} WHERE ${where} LIMIT ${limit}`;
    const [row] = await run(sql`SELECT ${text(sql`COUNT(*)`)} AS count FROM (${matching}) AS matching`);
    if (row!.count === '0') return false;
    await run(
      changeJoined(sql`(${matching} FOR UPDATE SKIP LOCKED) AS chosen`, table, sql`USING (${key})`, assignment),
    );
    return Number(row!.count) === limit;
  },
  insertNew,

  async emit(run, schema, events, along) {
    if (along && 'update' in along) await run(along.update);
    else if (along && !(await insertNew(run, along.insert))) return 'taken';
    try {
      await run(sql`CALL ${schema}.emit_all(${JSON.stringify(events, (_, value: unknown) => value ?? undefined)})`);
      return 'written';
    } catch (error) {
      // Only the statement was rolled back, and the caller may go on and commit.
      if (along && 'undo' in along) await run(along.undo).catch(() => {});
      if (hasDriverCode(error, NO_TRANSACTION)) return 'no transaction';
      throw error;
    }
  },
  async admit(run, schema, consumer, events) {
    const record = (some: typeof events): Promise<boolean> => {
      const rows = join(some.map(({ id }) => sql`(${consumer}, ${id})`));
      return insertNew(run, sql`INSERT INTO ${schema}.inbox (consumer, event_id) VALUES ${rows}`);
    };
    const allNew = events.length > 1 && (await record(events));
    const isNew: boolean[] = [];
    for (const event of events) isNew.push(allNew || (await record([event])));
    return verdictsOf(run, schema, consumer, events, isNew);
  },
  stillOpen: (schema) => sql`CALL ${schema}.require_transaction()`,
};
