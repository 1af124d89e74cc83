import { readFileSync } from 'node:fs';
import type { IncomingHttpHeaders } from 'node:http';
import { unescape } from 'node:querystring';
import { Pool, type Dispatcher } from 'undici';
import { messageOf, TailraceError } from '../change/error.ts';
import { isTlsFault } from './tls-fault.ts';

export interface HttpOptions {
  /** What errors call the server: `ClickHouse`. */
  readonly service: string;
  /** Its path and query go into every request, and its user and password become basic authentication. */
  readonly url: string;
  /** Sent with every request, in lower case. An `authorization` here outranks the URL's. */
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** A PEM file of the authorities to trust, in place of Node's. */
  readonly caFile?: string | undefined;
  /** How long the server may stay silent, in milliseconds. */
  readonly timeout?: number | undefined;
}

export interface HttpRequest {
  readonly query?: Readonly<Record<string, string | number | boolean>> | undefined;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** Sent as it is. */
  readonly body?: Buffer | string | undefined;
  /** Sent as JSON, in place of `body`. */
  readonly json?: unknown;
  readonly signal?: AbortSignal | undefined;
}

export interface HttpResponse<Body = string> {
  readonly status: number;
  readonly ok: boolean;
  readonly headers: IncomingHttpHeaders;
  readonly body: Body;
}

/** Timeouts, overload, and what a proxy says for a server that is down. */
const OUTAGE_STATUSES = new Set([408, 429, 502, 503, 504]);
const QUOTED_LENGTH = 1000;

/** Requests to one server. Outages throw `unavailable`; any other answer is the caller's to judge. Nothing is retried. */
export class HttpClient {
  /** Service and address, with no secret. */
  readonly description: string;
  readonly #pool: Pool;
  readonly #basePath: string;
  readonly #baseQuery: Record<string, string>;
  readonly #headers: Record<string, string>;

  constructor({ service, url, headers, caFile, timeout = 60_000 }: HttpOptions) {
    const { origin, pathname, searchParams, username, password } = new URL(url);
    const credentials = Buffer.from(`${unescape(username)}:${unescape(password)}`).toString('base64');
    this.#basePath = pathname.replace(/\/+$/, '');
    this.#baseQuery = Object.fromEntries(searchParams);
    this.#headers = { ...((username || password) && { authorization: `Basic ${credentials}` }), ...headers };
    this.description = `${service} at ${origin}${this.#basePath}`;
    this.#pool = new Pool(origin, {
      connect: { timeout: 10_000, ...(caFile && { ca: readAuthorities(caFile) }) },
      headersTimeout: timeout,
      bodyTimeout: timeout,
    });
  }

  /** `path` starts with a slash, and the caller has escaped its parts. */
  async request(method: Dispatcher.HttpMethod, path: string, request: HttpRequest = {}): Promise<HttpResponse> {
    const response = await this.#send(method, path, request);
    return { ...response, body: await response.body.text().catch((error: unknown) => this.#fail(error)) };
  }

  /** The body of a successful answer, as it arrives. Any other answer throws its `refusal`. */
  async *stream(method: Dispatcher.HttpMethod, path: string, request: HttpRequest = {}): AsyncGenerator<Buffer> {
    const response = await this.#send(method, path, request);
    try {
      if (!response.ok) throw this.refusal({ status: response.status, body: await response.body.text() });
      yield* response.body;
    } catch (error) {
      this.#fail(error);
    }
  }

  /** The error for an answer that the caller has no use for. */
  refusal({ status, body }: Pick<HttpResponse, 'status' | 'body'>, remedy?: string): TailraceError {
    const message = `${this.description} answered ${status}: ${body.trim().slice(0, QUOTED_LENGTH)}`;
    if (OUTAGE_STATUSES.has(status)) return new TailraceError('unavailable', message);
    const denied = status === 401 || status === 403;
    return new TailraceError('setup', message, {
      remedy: remedy ?? (denied ? 'Check the credentials, and the privileges that they carry.' : undefined),
    });
  }

  /** Fails what is under way. */
  async close(): Promise<void> {
    await this.#pool.destroy();
  }

  async #send(
    method: Dispatcher.HttpMethod,
    path: string,
    { query, headers, body, json, signal }: HttpRequest,
  ): Promise<HttpResponse<Dispatcher.ResponseData['body']>> {
    try {
      const response = await this.#pool.request({
        method,
        path: this.#basePath + path,
        query: { ...this.#baseQuery, ...query },
        headers: { ...(json !== undefined && { 'content-type': 'application/json' }), ...this.#headers, ...headers },
        body: json === undefined ? body : JSON.stringify(json),
        signal,
      });
      const status = response.statusCode;
      if (OUTAGE_STATUSES.has(status)) throw this.refusal({ status, body: await response.body.text() });
      return { status, ok: status < 300, headers: response.headers, body: response.body };
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(cause: unknown): never {
    if (cause instanceof TailraceError) throw cause;
    const message = `${this.description}: ${messageOf(cause)}`;
    const code = String((cause as NodeJS.ErrnoException).code);
    if (isTlsFault(code)) {
      const remedy = 'Check the scheme and the host in the URL. For a private authority, name its PEM file in ca_file.';
      throw new TailraceError('setup', message, { cause, remedy });
    }
    if (code === 'UND_ERR_INVALID_ARG') {
      throw new TailraceError('config', message, { remedy: 'Check the URL and the credentials for stray characters.' });
    }
    throw new TailraceError('unavailable', message, { cause });
  }
}

function readAuthorities(file: string): Buffer {
  try {
    return readFileSync(file);
  } catch (cause) {
    throw new TailraceError('config', `Cannot read ca_file: ${messageOf(cause)}`, {
      cause,
      remedy: 'Name a PEM file that this process may read.',
    });
  }
}
