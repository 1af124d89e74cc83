import { isIP } from 'node:net';
import type { API, apiVersionsV3 } from '@platformatic/kafka';
import { TailraceError } from '../../change/error.ts';
import { connectionError, means } from './error.ts';
import * as kafka from './library.ts';
import type { ConnectionOptions } from './options.ts';
import { saslOptions, tlsOptions } from './security.ts';

export type Api<Request extends unknown[], Response> = API<Request, Response>;

/** The first byte of the alert with which a TLS listener answers plain text. */
const TLS_ALERT = 0x15;

/** One broker. Requests go out in the order of the calls, without waiting for earlier answers. */
export class Connection {
  readonly #address: string;
  readonly #connection: kafka.Connection;
  #versions: apiVersionsV3.ApiVersionsResponse['apiKeys'] = [];
  /** Set while logging in, when nothing else may be sent. */
  #login: Promise<void> | undefined;
  #failure: TailraceError | undefined;

  constructor(address: string, { tls, sasl }: ConnectionOptions, requestTimeout: number) {
    const colon = address.lastIndexOf(':');
    const host = address.slice(0, colon).replaceAll(/[[\]]/g, '');
    const secure = tlsOptions(tls);
    this.#address = address;
    this.#connection = new kafka.Connection('tailrace', {
      connectTimeout: 10_000,
      requestTimeout,
      // Kafka's usual limit of five serves retries, and we make none.
      maxInflights: 1000,
      tls: secure,
      tlsServerName: secure && (secure.servername ?? !isIP(host)),
      sasl: sasl && saslOptions(sasl),
    });
    this.#connection.on('error', (error) => this.#fail(error));
    this.#connection.on('close', () => this.close());
    this.#holdRequestsFor(this.#connect(host, Number(address.slice(colon + 1)), Boolean(secure)));
  }

  get isClosed(): boolean {
    return this.#failure !== undefined;
  }

  /** An answer that holds error codes is returned like any other, since only the caller knows which of them matter. */
  async request<Request extends unknown[], Response>(
    api: Api<Request, Response>,
    ...request: Request
  ): Promise<Response> {
    if (!this.#login && this.#connection.status === 'reauthenticating') this.#holdRequestsFor(this.#connection.ready());
    if (this.#login) await this.#login;
    if (this.#failure) throw this.#failure;
    const range = this.#versions.find(({ apiKey }) => apiKey === api.key);
    if (!range || api.version < range.minVersion || api.version > range.maxVersion) {
      const lack = `it lacks version ${api.version} of ${kafka.protocolAPIsById[api.key]}`;
      throw this.#error('setup', lack, 'Use Kafka 3.1 or newer.');
    }
    try {
      return await api.async(this.#connection, ...request);
    } catch (error) {
      if (error instanceof kafka.ResponseError) return error.response as Response;
      throw this.#fail(error);
    }
  }

  /** A broker that wants a login hangs up on other requests without a word, but does answer this one. */
  async refuseIfLoginIsWanted(): Promise<void> {
    const answer = await this.request(kafka.saslHandshakeV1.api, '').catch(() => undefined);
    this.close();
    if (answer && means(answer.errorCode ?? 0, 'UNSUPPORTED_SASL_MECHANISM')) {
      throw this.#error('setup', 'it wants a login', `Set "sasl", with one of ${answer.mechanisms?.join(', ')}.`);
    }
  }

  /** Fails what is under way, and does not wait for a broker that may never answer. */
  close(): void {
    if (!this.#failure) this.#fail(this.#error('unavailable', 'the connection was closed'));
  }

  #holdRequestsFor(login: Promise<void>): void {
    this.#login = login
      .catch((error: unknown) => this.#fail(error))
      .then(() => {
        this.#login = undefined;
      });
  }

  async #connect(host: string, port: number, isSecure: boolean): Promise<void> {
    const connected = this.#connection.connect(host, port);
    this.#connection.socket.setKeepAlive(true, 30_000).once('data', ([first]: Buffer) => {
      if (!isSecure && first === TLS_ALERT) this.#fail(this.#error('setup', 'it speaks TLS', 'Set "tls".'));
    });
    await connected;
    this.#versions = (await kafka.apiVersionsV3.api.async(this.#connection, 'tailrace', '1')).apiKeys;
  }

  #error(code: 'setup' | 'unavailable', reason: string, remedy?: string): TailraceError {
    return new TailraceError(code, `Kafka at ${this.#address}: ${reason}.`, { remedy });
  }

  #fail(error: unknown): TailraceError {
    if (this.#failure) return this.#failure;
    this.#failure = connectionError(error, this.#address);
    this.#connection.close(() => {});
    this.#connection.socket?.destroy();
    return this.#failure;
  }
}
