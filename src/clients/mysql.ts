import type { Socket } from 'node:net';
import mysql from 'mysql2/promise';
import { messageOf, TailraceError } from '../change/error.ts';
import { parseUrl } from './mysql-url.ts';

export type Connection = mysql.Connection;

/** Values are printed as the session's settings say, and a server's limits are meant for its application, not for us. */
const PIN_SETTINGS = [
  `SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', autocommit = 1,
    completion_type = 'NO_CHAIN', sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0,
    sql_auto_is_null = 0, sql_quote_show_create = 1, wait_timeout = 28800, net_write_timeout = 3600
    /*!80000 , max_execution_time = 0 */ /*M! , max_statement_time = 0 */`,
  'SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED',
];

const TRANSIENT_ERRORS = new Set([
  ...[1021, 1037, 1038, 1040, 1041, 1114, 1135, 1203, 1226], // Lack of disk, memory or connections.
  ...[1053, 1317, 1927, 3169, 4031], // Shutdowns and kills.
  ...[1158, 1159, 1160, 1161], // The network.
  ...[1020, 1205, 1213, 1412, 3058, 3572], // Deadlocks, lock timeouts, and a table altered under a snapshot.
  ...[1047, 1290, 1836, 3032], // A node that is not ready, read-only or offline.
]);

const CHECK_LOGIN = 'Check the user and the password in the URL, and that the user may connect from this host.';
const REMEDIES: Readonly<Record<number, string>> = {
  1044: 'Grant the user access to the database, or correct its name in the URL.',
  1045: CHECK_LOGIN,
  1049: 'Create the database, or correct its name in the URL.',
  1130: CHECK_LOGIN,
  1142: '"tailrace sql" prints the grants that are needed.',
  1227: '"tailrace sql" prints the grants that are needed.',
  1698: CHECK_LOGIN,
  3159: 'Set ssl-mode=REQUIRED in the URL.',
};

export function identifier(name: string): string {
  return `\`${name.replaceAll('`', '``')}\``;
}

/** Right only in sessions that `connect` made, where a backslash escapes. */
export function literal(text: string): string {
  return mysql.escape(text);
}

export function qualified({ schema, name }: { schema: string; name: string }): string {
  return `${identifier(schema)}.${identifier(name)}`;
}

/**
 * A session in UTC and READ COMMITTED, which gives BIGINT, DECIMAL, JSON and dates as text. A lost connection fails its
 * next query.
 */
export async function connect(url: string, extra: mysql.ConnectionOptions = {}): Promise<Connection> {
  const { config, prefersTls } = parseUrl(url);
  const options: mysql.ConnectionOptions = {
    ...config,
    connectTimeout: 10_000,
    keepAliveInitialDelay: 5000,
    connectAttributes: { program_name: 'tailrace' },
    flags: ['-LOCAL_FILES', '-CLIENT_QUERY_ATTRIBUTES'],
    supportBigNumbers: true,
    bigNumberStrings: true,
    dateStrings: true,
    jsonStrings: true,
    timezone: 'Z',
    trace: false,
    ...extra,
  };
  let connection: Connection | undefined;
  try {
    connection = await mysql.createConnection(options).catch((error: NodeJS.ErrnoException) => {
      if (!prefersTls || error.code !== 'HANDSHAKE_NO_SSL_SUPPORT') throw error;
      return mysql.createConnection({ ...options, ssl: undefined });
    });
    connection.on('error', () => {});
    for (const statement of PIN_SETTINGS) await connection.query(statement);
    return connection;
  } catch (error) {
    if (connection) destroy(connection);
    throw mysqlError(error, url);
  }
}

export async function select<Result>(connection: Connection, sql: string, values?: unknown[]): Promise<Result[]> {
  const [rows] = await connection.query(sql, values);
  return rows as Result[];
}

/** mysql2's typings leave the socket out. */
export function socketOf(connection: Connection): Socket {
  return (connection as unknown as { connection: { stream: Socket } }).connection.stream;
}

/** Unlike `end`, does not wait for a server that may never answer. Queries under way fail. */
export function destroy(connection: Connection): void {
  socketOf(connection).destroy();
}

/** The server's number for an error, such as 1062 for a duplicate key. */
export function errorNumber(error: unknown): number | undefined {
  if (error instanceof TailraceError) return errorNumber(error.cause);
  const { errno } = (error ?? {}) as { errno?: unknown };
  // The system's own numbers are negative.
  return typeof errno === 'number' && errno > 0 ? errno : undefined;
}

/** Sorts what a call to mysql2 threw into outages and refusals. */
export function mysqlError(cause: unknown, url: string): TailraceError {
  if (cause instanceof TailraceError) return cause;
  const { host, pathname } = new URL(url);
  const message = `MySQL at ${host}${pathname}: ${messageOf(cause)}`;
  const number = errorNumber(cause);
  if (number !== undefined) {
    if (TRANSIENT_ERRORS.has(number)) return new TailraceError('unavailable', message, { cause });
    return new TailraceError('setup', message, { cause, remedy: REMEDIES[number] });
  }
  // mysql2 gives one code to every fault of a TLS handshake, a dropped connection included.
  const { code = '' } = cause as NodeJS.ErrnoException;
  if (/SSL|AUTH|PUBLIC_KEY|PLUGIN/.test(code) && !/ECONNRESET|EPIPE|ETIMEDOUT|disconnected/.test(message)) {
    return new TailraceError('setup', message, { cause, remedy: 'Check ssl-mode and ssl-ca in the URL.' });
  }
  return new TailraceError('unavailable', message, { cause });
}
