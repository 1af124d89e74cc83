import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import type { ConnectionOptions, SslOptions } from 'mysql2';
import { messageOf, TailraceError } from '../change/error.ts';

const MODES = ['DISABLED', 'PREFERRED', 'REQUIRED', 'VERIFY_CA', 'VERIFY_IDENTITY'];
const TLS_PARAMETERS = ['sslmode', 'sslca', 'sslcert', 'sslkey'];
const LOOPBACK = ['localhost', '127.0.0.1', '::1'];

/** The database that the URL names, or an empty text. */
export function databaseOf(url: string): string {
  return decode(new URL(url).pathname.slice(1));
}

/** How mysql2 is to reach `url`, and whether it may do without TLS. `ssl-mode` means what it means to MySQL's client. */
export function parseUrl(url: string): { config: ConnectionOptions; prefersTls: boolean } {
  const { hostname, port, username, password, searchParams } = new URL(url);
  // Each driver spells these its own way: ssl-mode, ssl_mode, sslMode.
  const parameters = new Map(
    [...searchParams].map(([name, value]) => [name.toLowerCase().replace(/[-_]/g, ''), value]),
  );
  const unknown = [...parameters.keys()].find((name) => /ssl|tls/.test(name) && !TLS_PARAMETERS.includes(name));
  if (unknown) throw badUrl(`has the unknown option ${unknown}`, 'Use ssl-mode, ssl-ca, ssl-cert and ssl-key.');

  const host = hostname.replace(/^\[|\]$/g, '');
  const socketPath = parameters.get('socket');
  const usual = parameters.has('sslca') ? 'VERIFY_CA' : socketPath ? 'DISABLED' : 'PREFERRED';
  const mode = parameters.get('sslmode')?.toUpperCase().replace('-', '_') ?? usual;
  if (!MODES.includes(mode)) throw badUrl(`has the unknown ssl-mode ${mode}`, `Use one of ${MODES.join(', ')}.`);
  // mysql2 would compare the certificate with "localhost".
  if (mode === 'VERIFY_IDENTITY' && isIP(host)) {
    throw badUrl('asks to verify the identity of an IP address', "Use the host name in the server's certificate.");
  }

  const config: ConnectionOptions = {
    host,
    port: Number(port || 3306),
    socketPath,
    user: decode(username),
    password: decode(password),
    database: databaseOf(url) || undefined,
    ssl: mode === 'DISABLED' ? undefined : tlsOptions(mode, parameters),
    allowPublicKeyRetrieval: LOOPBACK.includes(host) || parameters.get('allowpublickeyretrieval') === 'true',
  };
  return { config, prefersTls: mode === 'PREFERRED' };
}

function tlsOptions(mode: string, parameters: Map<string, string>): SslOptions {
  const file = (name: string): Buffer | undefined => {
    const path = parameters.get(`ssl${name}`);
    try {
      return path === undefined ? undefined : readFileSync(path);
    } catch (error) {
      throw badUrl(`names a file that cannot be read (${messageOf(error)})`, `Correct ssl-${name}.`);
    }
  };
  return {
    ca: file('ca'),
    cert: file('cert'),
    key: file('key'),
    rejectUnauthorized: mode.startsWith('VERIFY'),
    verifyIdentity: mode === 'VERIFY_IDENTITY',
  };
}

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    throw badUrl('has a stray %', 'Write it as %25.');
  }
}

function badUrl(fault: string, remedy: string): TailraceError {
  return new TailraceError('config', `The MySQL URL ${fault}.`, { remedy });
}
