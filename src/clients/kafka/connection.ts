import type { Socket } from 'node:net';
import { messageOf, TailraceError } from '../../change/error.ts';
import { check, means } from './error.ts';
import type { ConnectionOptions, SaslOptions } from './options.ts';
import { apiVersions, saslAuthenticate, saslHandshake, type Api } from './protocol.ts';
import { logIn } from './sasl.ts';
import { openSocket, socketError } from './socket.ts';
import { Cursor, int16, int32, string, taggedFields } from './wire.ts';

const CLIENT_ID = 'tailrace';
const LOGIN_TIMEOUT_MS = 10_000;
const REQUEST_TIMEOUT_MS = 40_000;
const WATCHDOG_MS = 2000;
/** Above any broker's limit, and below what a TLS alert or an HTTP status line would be taken for. */
const MAX_RESPONSE_BYTES = 256 * 2 ** 20;
const SIZE_BYTES = 4;

interface Call {
  readonly id: number;
  readonly api: Api<unknown, unknown>;
  readonly deadline: number;
  resolve(response: unknown): void;
  reject(error: Error): void;
}

/** One socket to one broker. Requests go out in the order of the calls, without waiting for earlier answers. */
export class Connection {
  readonly #address: string;
  readonly #socket: Socket;
  readonly #sasl: SaslOptions | undefined;
  readonly #watchdog: NodeJS.Timeout;
  readonly #calls: Call[] = [];
  #versions = new Map<number, { min: number; max: number }>();
  #lastId = 0;
  #lastAnswer: Promise<unknown> | undefined;
  /** Set while logging in, when nothing else may be sent. */
  #login: Promise<void> | undefined;
  #loginDue = Infinity;
  #chunks: Buffer[] = [];
  #buffered = 0;
  #needed = SIZE_BYTES;
  #failure: TailraceError | undefined;

  constructor(address: string, { tls, sasl }: ConnectionOptions) {
    this.#address = address;
    this.#sasl = sasl;
    this.#socket = openSocket(address, tls).setNoDelay().setKeepAlive(true, 30_000);
    this.#socket.on('data', (chunk: Buffer) => this.#receive(chunk));
    this.#socket.on('error', (error) => this.#fail(socketError(error, address)));
    this.#socket.on('close', () => this.close());
    this.#watchdog = setInterval(() => {
      if (Date.now() > (this.#calls[0]?.deadline ?? Infinity)) this.#fail(this.#error('unavailable', 'no answer'));
    }, WATCHDOG_MS).unref();
    this.#holdRequestsFor(this.#greet());
  }

  get isClosed(): boolean {
    return this.#failure !== undefined;
  }

  async request<Request, Response>(
    api: Api<Request, Response>,
    request: NoInfer<Request>,
    timeoutMs: number = REQUEST_TIMEOUT_MS,
  ): Promise<Response> {
    if (!this.#login && Date.now() > this.#loginDue) this.#holdRequestsFor(this.#logIn(this.#sasl!));
    if (this.#login) await this.#login;
    const range = this.#versions.get(api.key);
    if (!this.#failure && !(range && range.min <= api.version && api.version <= range.max)) {
      throw this.#error('setup', `it lacks version ${api.version} of ${api.name}`, 'Use Kafka 2.8 or newer.');
    }
    return this.#send(api, request, timeoutMs);
  }

  /** A broker that wants a login hangs up on other requests without a word, but does answer this one. */
  async refuseIfLoginIsWanted(): Promise<void> {
    const answer = await this.request(saslHandshake, { mechanism: '' }).catch(() => undefined);
    this.close();
    if (answer && means(answer.error, 'UNSUPPORTED_SASL_MECHANISM')) {
      throw this.#error('setup', 'it wants a login', `Set "sasl", with one of ${answer.mechanisms.join(', ')}.`);
    }
  }

  close(): void {
    if (!this.#failure) this.#fail(this.#error('unavailable', 'the connection was closed'));
  }

  #holdRequestsFor(login: Promise<void>): void {
    this.#login = login
      .catch((error: TailraceError) => this.#fail(error))
      .then(() => {
        this.#login = undefined;
      });
  }

  async #greet(): Promise<void> {
    const { apis } = await this.#send(apiVersions, {}, LOGIN_TIMEOUT_MS);
    this.#versions = new Map(apis.map((range) => [range.key, range]));
    if (this.#sasl) await this.#logIn(this.#sasl);
  }

  async #logIn(sasl: SaslOptions): Promise<void> {
    await this.#lastAnswer;
    const action = `log us in at ${this.#address}`;
    const offer = await this.#send(saslHandshake, { mechanism: sasl.mechanism.toUpperCase() }, LOGIN_TIMEOUT_MS);
    check(offer.error, action, offer.mechanisms.length > 0 ? `it offers ${offer.mechanisms.join(', ')}` : null);
    await logIn(sasl, async (text) => {
      const answer = await this.#send(saslAuthenticate, { bytes: Buffer.from(text) }, LOGIN_TIMEOUT_MS);
      // Its words on a token may quote the token.
      check(answer.error, action, sasl.mechanism === 'oauthbearer' ? 'it refuses the token' : answer.message);
      this.#loginDue = answer.lifetimeMs > 0 ? Date.now() + 0.8 * answer.lifetimeMs : Infinity;
      return answer.bytes.toString();
    });
  }

  #send<Request, Response>(api: Api<Request, Response>, request: Request, timeoutMs: number): Promise<Response> {
    if (this.#failure) return Promise.reject(this.#failure);
    const id = (this.#lastId = (this.#lastId + 1) | 0);
    const cursor = new Cursor();
    cursor.extend(SIZE_BYTES);
    int16.write(cursor, api.key);
    int16.write(cursor, api.version);
    int32.write(cursor, id);
    string.write(cursor, CLIENT_ID);
    cursor.flexible = api.flexible;
    taggedFields.write(cursor);
    api.request.write(cursor, request);
    cursor.bytes.writeInt32BE(cursor.at - SIZE_BYTES);
    this.#socket.write(cursor.bytes.subarray(0, cursor.at));
    return (this.#lastAnswer = new Promise<Response>((resolve, reject) => {
      this.#calls.push({ id, api, deadline: Date.now() + timeoutMs, resolve, reject });
    }));
  }

  #receive(chunk: Buffer): void {
    this.#chunks.push(chunk);
    this.#buffered += chunk.length;
    while (this.#buffered >= this.#needed && !this.#failure) {
      const bytes = this.#chunks.length === 1 ? this.#chunks[0]! : Buffer.concat(this.#chunks);
      const end = SIZE_BYTES + bytes.readUInt32BE(0);
      if (end > MAX_RESPONSE_BYTES) {
        const remedy = 'Check the port, and set "tls" if the listener speaks TLS.';
        return this.#fail(this.#error('setup', "its answer is not in Kafka's protocol", remedy));
      }
      const isWhole = end <= bytes.length;
      if (isWhole) this.#answer(new Cursor(bytes.subarray(SIZE_BYTES, end)));
      const rest = isWhole ? bytes.subarray(end) : bytes;
      this.#chunks = rest.length > 0 ? [rest] : [];
      this.#buffered = rest.length;
      this.#needed = isWhole ? SIZE_BYTES : end;
    }
  }

  #answer(cursor: Cursor): void {
    try {
      const call = this.#calls[0];
      if (call?.id !== int32.read(cursor)) throw new Error('It belongs to no request.');
      cursor.flexible = call.api.flexible;
      taggedFields.read(cursor);
      call.resolve(call.api.response.read(cursor));
      this.#calls.shift();
    } catch (error) {
      this.#fail(this.#error('unavailable', `an answer cannot be read. ${messageOf(error)}`));
    }
  }

  #error(code: 'setup' | 'unavailable', reason: string, remedy?: string): TailraceError {
    return new TailraceError(code, `Kafka at ${this.#address}: ${reason}`, { remedy });
  }

  #fail(error: TailraceError): void {
    this.#failure ??= error;
    clearInterval(this.#watchdog);
    this.#socket.destroy();
    for (const call of this.#calls.splice(0)) call.reject(this.#failure);
  }
}
