import pg from 'pg';
import { sharedPostgres } from '../servers/postgres.ts';
import { cleanUp } from './clean-up.ts';
import { eventually } from './eventually.ts';
import { uniqueName } from './unique-name.ts';

export type Row = Record<string, string | null>;
export type PostgresSession = Awaited<ReturnType<typeof postgresSession>>;
export type PostgresDatabase = Awaited<ReturnType<typeof postgresDatabase>>;

const asText = { getTypeParser: () => (text: string) => text } as pg.CustomTypesConfig;

/** One connection, which reopens after a server restart and closes with the test. */
export async function postgresSession(url: string) {
  let client: Promise<pg.Client> | undefined;
  const open = async () => {
    const opened = new pg.Client({ connectionString: url, types: asText });
    opened.on('error', () => {}).once('end', () => (client = undefined));
    await opened.connect();
    return opened;
  };
  /** The rows of the last statement, each value as the server prints it. Without parameters, takes a whole script. */
  const sql = async (text: string, parameters?: unknown[]): Promise<Row[]> => {
    const results = await (await (client ??= open())).query(text, parameters);
    return [results].flat().at(-1)!.rows;
  };
  /** The first value of the first row. */
  const value = async (text: string, parameters?: unknown[]) =>
    Object.values((await sql(text, parameters))[0] ?? {})[0];
  const close = async () => (await client?.catch(() => {}))?.end();
  cleanUp(close);
  return { sql, value, close };
}

/** A new database with `schema` run in it. It is dropped, with its slots, when the test ends. */
export async function postgresDatabase(schema = '', server?: { url: string }) {
  const { url: serverUrl } = server ?? (await sharedPostgres());
  const name = uniqueName('db');
  const url = Object.assign(new URL(serverUrl), { pathname: name }).href;
  const admin = await postgresSession(serverUrl);
  await admin.sql(`create database ${name}`);
  // A private server takes its databases with it, and may be down by then.
  if (!(server && 'remove' in server)) cleanUp(() => eventually(() => drop(admin, name)));

  const session = await postgresSession(url);
  await session.sql(schema);
  /** `session()` opens another connection, to hold a transaction open. */
  return { name, url, ...session, session: () => postgresSession(url) };
}

async function drop(admin: PostgresSession, name: string) {
  await admin.sql('select pg_terminate_backend(pid) from pg_stat_activity where datname = $1', [name]);
  // This drops the database's slots too, once none is active.
  await admin.sql(`drop database ${name} with (force)`);
}
