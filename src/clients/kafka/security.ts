import { readFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import type { ConnectionOptions as TlsOptions } from 'node:tls';
import type { SASLMechanismValue, SASLOptions } from '@platformatic/kafka';
import { messageOf, TailraceError } from '../../change/error.ts';
import type { ConnectionOptions, SaslOptions } from './options.ts';

type TokenLogin = Extract<SaslOptions, { mechanism: 'oauthbearer' }>;

export function tlsOptions(tls: ConnectionOptions['tls']): TlsOptions | undefined {
  if (typeof tls !== 'object') return tls ? {} : undefined;
  const [ca, cert, key] = [tls.ca_file, tls.cert_file, tls.key_file].map((path) => {
    try {
      return path && readFileSync(path);
    } catch (cause) {
      throw unreadable('tls', cause);
    }
  });
  return { ca, cert, key, passphrase: tls.key_password, servername: tls.server_name };
}

export function saslOptions(login: SaslOptions): SASLOptions {
  const mechanism = login.mechanism.toUpperCase() as SASLMechanismValue;
  if (login.mechanism !== 'oauthbearer') return { mechanism, username: login.username, password: login.password };
  const remedy = 'Check the token under "sasl": its issuer, audience and expiry.';
  return {
    mechanism,
    token: async () => (await tokenOf(login)).trim(),
    oauthBearerExtensions: login.extensions,
    // A broker that objects to a token says so in an answer that otherwise looks like success (RFC 7628).
    authBytesValidator: (objection, done) =>
      done(objection.length > 0 ? new TailraceError('setup', 'Kafka refuses the token.', { remedy }) : null, objection),
  };
}

async function tokenOf(login: TokenLogin): Promise<string> {
  if (login.token) return login.token;
  if (login.token_url) return grantedToken(login.token_url, login);
  return readFile(login.token_file!, 'utf8').catch((cause: unknown) => Promise.reject(unreadable('sasl', cause)));
}

/** The client credentials grant of RFC 6749. */
async function grantedToken(url: string, { client_id, client_secret, scope }: TokenLogin): Promise<string> {
  const endpoint = `The token endpoint at ${new URL(url).host}`;
  const response = await fetch(url, {
    method: 'POST',
    headers: { authorization: `Basic ${btoa([client_id!, client_secret!].map(encodeURIComponent).join(':'))}` },
    body: new URLSearchParams({ grant_type: 'client_credentials', ...(scope && { scope }) }),
    redirect: 'manual',
    signal: AbortSignal.timeout(8000),
  }).catch(() => {
    throw new TailraceError('unavailable', `${endpoint} does not answer.`);
  });
  const grant = (await response.json().catch(() => null)) as { access_token?: unknown } | null;
  if (typeof grant?.access_token === 'string') return grant.access_token;
  const code = response.status >= 500 || response.status === 429 ? 'unavailable' : 'setup';
  throw new TailraceError(code, `${endpoint} gave no token (HTTP ${response.status}).`, {
    remedy: 'Check token_url, client_id, client_secret and scope under "sasl".',
  });
}

function unreadable(option: string, cause: unknown): TailraceError {
  return new TailraceError('config', `A file for Kafka cannot be read: ${messageOf(cause)}`, {
    cause,
    remedy: `Check the paths under "${option}".`,
  });
}
