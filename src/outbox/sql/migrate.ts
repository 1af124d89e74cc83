import { TailraceError } from '../../change/error.ts';
import type { Dialect, DialectName } from './dialect.ts';
import { isMissingTable } from './error-code.ts';
import { DEFAULT_SCHEMA } from './schema-name.ts';
import { raw, sql } from './statement.ts';
import { dialects, type Store } from './store.ts';

function statementsAfter(version: number, dialect: Dialect, schemaName: string): string[] {
  const schema = dialect.quote(schemaName);
  const record = (number: number): string =>
    dialect.name === 'mysql'
      ? `INSERT IGNORE INTO ${schema}.versions VALUES (${number}, DATABASE())`
      : `INSERT INTO ${schema}.versions VALUES (${number}) ON CONFLICT DO NOTHING`;
  return dialect
    .migrations(schema)
    .map((statements, at) => [...statements, record(at + 1)])
    .slice(version)
    .flat();
}

/** The SQL that makes our tables, or brings them up to date, for a migration tool. */
export function migrationSql(dialect: DialectName, schema: string = DEFAULT_SCHEMA): string {
  return dialects[dialect].script(statementsAfter(0, dialects[dialect], schema));
}

/** Zero if our tables are not there. */
export async function installedVersion({ run, dialect, schema, schemaName }: Store): Promise<number> {
  const rows = await run(sql`
    SELECT ${dialect.text(sql`version`)} AS number, ${dialect.text(sql`owner`)} AS owner FROM ${schema}.versions`).catch(
    (error: unknown) => {
      if (isMissingTable(error)) return [];
      throw error;
    },
  );
  // A MySQL schema is a database, which all applications on the server can see. Two must not share one outbox.
  const owner = rows[0]?.owner;
  if (owner && owner !== schemaName && owner !== (await dialect.defaultSchema(run))) {
    throw new TailraceError('config', `The tables in ${schemaName} belong to the application in database ${owner}.`, {
      remedy: 'Give this application its own, with the "schema" option.',
    });
  }
  return Math.max(0, ...rows.map((row) => Number(row.number)));
}

/** Needs no rights, and takes no lock, if there is nothing to do. Later versions only add, so newer tables serve too. */
export async function migrate(store: Store): Promise<void> {
  const statements = statementsAfter(await installedVersion(store), store.dialect, store.schemaName);
  if (statements.length === 0) return;
  await store.dialect.migrating(
    store.run,
    (work) => store.transaction((_, run) => work(run)),
    async (run) => {
      for (const statement of statements) await run(raw(statement));
    },
  );
}

export async function requireMigrated(store: Store): Promise<void> {
  if ((await installedVersion(store)) < store.dialect.migrations('').length) throw notMigrated(store);
}

export function notMigrated({ schemaName }: Store, cause?: unknown): TailraceError {
  return new TailraceError('setup', `The outbox tables in schema ${schemaName} are missing or out of date.`, {
    remedy: 'Call migrate() first, or apply what "tailrace sql" prints.',
    cause,
  });
}
