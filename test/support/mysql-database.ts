import { type Connection, createConnection } from 'mysql2/promise';
import { sharedMysql } from '../servers/mysql.ts';
import { cleanUp } from './clean-up.ts';
import type { Row } from './postgres-database.ts';
import { uniqueName } from './unique-name.ts';

export type MysqlDatabase = Awaited<ReturnType<typeof mysqlDatabase>>;

/** Like `postgresSession`, for MySQL and MariaDB. Select binary values with `hex()`. */
export async function mysqlSession(url: string) {
  let connection: Promise<Connection> | undefined;
  const forget = () => (connection = undefined);
  const open = async () => {
    const opened = await createConnection({
      uri: url,
      multipleStatements: true,
      typeCast: (field) => field.string('utf8'),
    });
    return opened.on('error', forget).on('end', forget);
  };
  const sql = async (text: string, parameters?: unknown[]): Promise<Row[]> => {
    connection ??= open();
    connection.catch(forget);
    const [results, fields] = await (await connection).query(text, parameters);
    // A script gives one list of fields, or none, for each statement.
    const isScript = fields?.some((field) => field === undefined || Array.isArray(field));
    const last = isScript ? (results as unknown[]).at(-1) : results;
    return Array.isArray(last) ? last : [];
  };
  const value = async (text: string, parameters?: unknown[]) =>
    Object.values((await sql(text, parameters))[0] ?? {})[0];
  const close = async () => (await connection?.catch(() => {}))?.destroy();
  cleanUp(close);
  return { sql, value, close };
}

/** A new database with `schema` run in it, on the shared MySQL or on `server`. It is dropped when the test ends. */
export async function mysqlDatabase(schema = '', server?: { url: string }) {
  server ??= await sharedMysql();
  const name = uniqueName('db');
  const url = Object.assign(new URL(server.url), { pathname: name }).href;
  const admin = await mysqlSession(server.url);
  await admin.sql(`create database ${name}`);
  // A private server takes its databases with it, and may be down by then.
  if (!('remove' in server)) cleanUp(() => admin.sql(`drop database if exists ${name}`));

  const session = await mysqlSession(url);
  if (schema) await session.sql(schema);
  return { name, url, ...session, session: () => mysqlSession(url) };
}
