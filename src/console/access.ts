import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { hostname } from 'node:os';
import { Refusal } from './refusal.ts';

/** Decides who may see data. A page on another site must not, although its browser can reach us. */
export class Access {
  /** Only a server on the loopback interface may do without a token. */
  readonly #isLocal: boolean;
  readonly #token: Buffer | undefined;
  readonly #names: Set<string>;
  readonly #proxies: Set<string>;

  /** `address` is the one that was bound. `proxies` are more names under which browsers and scrapers come. */
  constructor(address: string, host: string, proxies: readonly string[], token: string | undefined) {
    this.#isLocal = isLoopback(address);
    this.#token = token ? digest(token) : undefined;
    this.#proxies = new Set(proxies.map((name) => hostnameOf(`http://${name}`) ?? name));
    this.#names = new Set([
      'localhost',
      host.toLowerCase(),
      ...(this.#isLocal ? [] : [hostname().toLowerCase()]),
      ...this.#proxies,
    ]);
  }

  get servesProbesOnly(): boolean {
    return !this.#isLocal && !this.#token;
  }

  /** An attacker's name can be made to resolve to us, but an address is nobody's name. */
  refuseForeigners({ headers: { host = '', origin } }: IncomingMessage): void {
    const name = hostnameOf(`http://${host}`) ?? '';
    if (!this.#names.has(name) && !(this.#isLocal ? isLoopback(name) : isIP(name))) {
      throw new Refusal(403, 'This Host is not ours. If it should be, start "tailrace run" with --allow-host NAME.');
    }
    if (
      origin !== undefined &&
      origin.replace(/^https?:\/\//, '') !== host &&
      !this.#proxies.has(hostnameOf(origin) ?? '')
    ) {
      throw new Refusal(403, 'Requests from another Origin are refused.');
    }
  }

  requireToken({ headers }: IncomingMessage): void {
    if (this.servesProbesOnly)
      throw new Refusal(401, 'Off loopback this needs a token. Start "tailrace run" with TAILRACE_TOKEN set.');
    const given = /^Bearer +(.+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
    if (this.#token && !timingSafeEqual(digest(given), this.#token)) {
      throw new Refusal(401, 'This needs the token from TAILRACE_TOKEN, as "Authorization: Bearer TOKEN".');
    }
  }
}

const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

function hostnameOf(url: string): string | undefined {
  return URL.canParse(url) ? new URL(url).hostname.replace(/^\[(.*)\]$/, '$1') : undefined;
}

function isLoopback(address: string): boolean {
  return address === '::1' || (isIP(address) === 4 && address.startsWith('127.'));
}
