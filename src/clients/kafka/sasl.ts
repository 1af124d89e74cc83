import { createHash, createHmac, pbkdf2, randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { messageOf, TailraceError } from '../../change/error.ts';
import type { SaslOptions } from './options.ts';

/** Sends one message of a login, and returns the broker's answer. */
type Exchange = (message: string) => Promise<string>;
type TokenLogin = Extract<SaslOptions, { mechanism: 'oauthbearer' }>;
type PasswordLogin = Exclude<SaslOptions, TokenLogin>;

const SCRAM_ITERATIONS = { least: 4096, most: 1_000_000 };

export async function logIn(login: SaslOptions, exchange: Exchange): Promise<void> {
  if (login.mechanism === 'oauthbearer') await bearer(login, exchange);
  else if (login.mechanism === 'plain') await exchange(`\0${login.username}\0${login.password}`);
  else await scram(login, exchange);
}

/** RFC 5802. Kafka does not normalise passwords, so neither do we. */
async function scram({ mechanism, username, password }: PasswordLogin, exchange: Exchange): Promise<void> {
  const [digest, size] = mechanism === 'scram-sha-256' ? ['sha256', 32] : ['sha512', 64];
  const hmac = (key: Buffer, text: string): Buffer => createHmac(digest, key).update(text).digest();
  const impostor = new TailraceError('setup', 'The Kafka broker did not prove that it knows the SCRAM password.');

  const ourNonce = randomUUID();
  const greeting = `n=${username.replaceAll('=', '=3D').replaceAll(',', '=2C')},r=${ourNonce}`;
  const challenge = await exchange(`n,,${greeting}`);
  const [, nonce = '', salt = '', count] = /^r=([^,]+),s=([^,]+),i=(\d+)/.exec(challenge) ?? [];
  const iterations = Number(count);
  const isSound = iterations >= SCRAM_ITERATIONS.least && iterations <= SCRAM_ITERATIONS.most;
  if (!nonce.startsWith(ourNonce) || !isSound) throw impostor;

  const salted = await promisify(pbkdf2)(password, Buffer.from(salt, 'base64'), iterations, size, digest);
  const answer = `c=biws,r=${nonce}`;
  const transcript = `${greeting},${challenge},${answer}`;
  const clientKey = hmac(salted, 'Client Key');
  const signature = hmac(createHash(digest).update(clientKey).digest(), transcript);
  const proof = Buffer.from(clientKey.map((byte, at) => byte ^ signature[at]!));
  const verdict = await exchange(`${answer},p=${proof.toString('base64')}`);
  if (verdict.split(',')[0] !== `v=${hmac(hmac(salted, 'Server Key'), transcript).toString('base64')}`) throw impostor;
}

/** RFC 7628. A broker that objects says why, and fails the login once we acknowledge that. */
async function bearer(login: TokenLogin, exchange: Exchange): Promise<void> {
  const pairs = Object.entries({ auth: `Bearer ${(await tokenOf(login)).trim()}`, ...login.extensions });
  const objection = await exchange(`n,,\x01${pairs.map(([name, value]) => `${name}=${value}\x01`).join('')}\x01`);
  if (objection) await exchange('\x01');
}

async function tokenOf(login: TokenLogin): Promise<string> {
  if (login.token) return login.token;
  if (login.token_url) return grantedToken(login.token_url, login);
  return readFile(login.token_file!, 'utf8').catch((cause: unknown) => {
    throw new TailraceError('config', `The token for Kafka cannot be read: ${messageOf(cause)}`, {
      cause,
      remedy: 'Check "sasl.token_file".',
    });
  });
}

/** RFC 6749, section 4.4. */
async function grantedToken(url: string, { client_id, client_secret, scope }: TokenLogin): Promise<string> {
  const endpoint = `The token endpoint at ${new URL(url).host}`;
  const response = await fetch(url, {
    method: 'POST',
    headers: { authorization: `Basic ${btoa([client_id!, client_secret!].map(encodeURIComponent).join(':'))}` },
    body: new URLSearchParams({ grant_type: 'client_credentials', ...(scope && { scope }) }),
    redirect: 'manual',
    signal: AbortSignal.timeout(10_000),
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
