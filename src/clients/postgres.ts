import pg from 'pg';
import { messageOf, TailraceError } from '../change/error.ts';
import { refuseSharedSessions } from './postgres-pooler.ts';
import { isTlsFault } from './tls-fault.ts';

export const { escapeIdentifier: identifier, escapeLiteral: literal } = pg;

/** Values are printed as the session's settings say, and a role's timeouts are meant for its application, not for us. */
const SETTINGS = {
  client_encoding: 'UTF8',
  DateStyle: 'ISO, MDY',
  IntervalStyle: 'iso_8601',
  TimeZone: 'UTC',
  extra_float_digits: '3',
  bytea_output: 'hex',
  lc_monetary: 'C',
  search_path: 'pg_catalog',
  standard_conforming_strings: 'on',
  array_nulls: 'on',
  xmloption: 'content',
  // Makes a policy that would hide rows an error.
  row_security: 'off',
  default_transaction_isolation: 'read committed',
  statement_timeout: '0',
  lock_timeout: '0',
  idle_in_transaction_session_timeout: '0',
  idle_session_timeout: '0',
};

const PIN_SETTINGS = Object.entries(SETTINGS)
  .map(([name, value]) => `SET ${name} = ${literal(value)}`)
  .join('; ');

/** Connection faults, lack of resources, shutdowns and cancels, deadlocks, lock timeouts, and a standby's refusal. */
const TRANSIENT_STATES = /^(08|53|57|58|40|55P03|25006)/;
const NO_TLS = 'The server does not support SSL connections';

export function qualified({ schema, name }: { schema: string; name: string }): string {
  return `${identifier(schema)}.${identifier(name)}`;
}

/** How `pg` is to reach `url`. `sslmode` means what it means to libpq. */
export function connectionConfig(url: string): pg.ClientConfig {
  const parsed = new URL(url);
  if (parsed.searchParams.has('sslmode')) parsed.searchParams.set('uselibpqcompat', 'true');
  return {
    connectionString: parsed.href,
    fallback_application_name: 'tailrace',
    connectionTimeoutMillis: 10_000,
    keepAlive: true,
    keepAliveInitialDelayMillis: 5000,
  };
}

/** A session that prints and reads values in their canonical form. A lost connection fails its next query. */
export async function connect(url: string, extra: pg.ClientConfig & { replication?: string } = {}): Promise<pg.Client> {
  let client: pg.Client | undefined;
  try {
    client = new pg.Client({ ...connectionConfig(url), ...extra });
    client.on('error', () => {});
    await client.connect();
    if (!extra.replication) await refuseSharedSessions(client, connectionConfig(url));
    await client.query(PIN_SETTINGS);
    return client;
  } catch (error) {
    if (client) destroy(client);
    const plain = withoutTls(url, error);
    if (!plain) throw postgresError(error, url);
    return connect(plain, extra);
  }
}

/** Under `sslmode=prefer`, libpq goes on without TLS where the server has none, and `pg` does not. */
export function withoutTls(url: string, error: unknown): string | undefined {
  const plain = new URL(url);
  if (plain.searchParams.get('sslmode') !== 'prefer' || messageOf(error) !== NO_TLS) return undefined;
  plain.searchParams.set('sslmode', 'disable');
  return plain.href;
}

/** Unlike `end`, does not wait for a server that may never answer. */
export function destroy(client: pg.Client): void {
  client.connection.stream.destroy();
}

export function sqlState(error: unknown): string | undefined {
  if (error instanceof pg.DatabaseError) return error.code;
  return error instanceof TailraceError ? sqlState(error.cause) : undefined;
}

/** Sorts what a call to `pg` threw into outages and refusals. */
export function postgresError(cause: unknown, url: string): TailraceError {
  if (cause instanceof TailraceError) return cause;
  const { host, pathname } = new URL(url);
  const message = `PostgreSQL at ${host}${pathname}: ${messageOf(cause)}`;
  const state = sqlState(cause);
  if (state !== undefined) {
    if (TRANSIENT_STATES.test(state)) return new TailraceError('unavailable', message, { cause });
    const remedy = state.startsWith('28')
      ? 'Check the user and the password in the URL, and that pg_hba.conf lets them in.'
      : state === '3D000'
        ? 'Create the database, or correct its name in the URL.'
        : (cause as pg.DatabaseError).hint;
    return new TailraceError('setup', message, { cause, remedy });
  }
  // pg gives its own faults of TLS and SASL no code.
  const { code } = cause as NodeJS.ErrnoException;
  if (code === undefined ? /SSL|SASL/.test(message) : isTlsFault(code) || code === 'ENOENT') {
    return new TailraceError('setup', message, {
      cause,
      remedy: 'Check password, sslmode and sslrootcert in the URL.',
    });
  }
  return new TailraceError('unavailable', message, { cause });
}
