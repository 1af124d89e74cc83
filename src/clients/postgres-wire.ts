import type { Duplex } from 'node:stream';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import type { TailraceError } from '../change/error.ts';
import { Framer, HEADER_SIZE, headerFor, messageEnd } from './postgres-frames.ts';
import { postgresError } from './postgres.ts';

const READ_AHEAD_BYTES = 512 * 1024;
/** Long enough for the sender's writes to pile up, and too short for them to fill its buffer. */
const REST_MS = 25;
const GULP_BYTES = 4 * 1024 * 1024;
/** A turn of the event loop that brings less than this has found the socket dry. */
const TRICKLE_BYTES = 32 * 1024;
const GOODBYE_MS = 2000;

const DATA_ROW = 0x44;
const COMMAND_COMPLETE = 0x43;
const READY_FOR_QUERY = 0x5a;
const COPY_BOTH_RESPONSE = 0x57;
export const ERROR_RESPONSE = 0x45;

/** Gets each row of a query: the offset of its first cell, and the number of its statement. */
export type RowHandler = (bytes: Buffer, at: number, statement: number) => void;

/** The socket of a connection that `pg` has logged in. Messages stay in the buffers that they arrived in. */
export class Wire {
  readonly #socket: Duplex;
  readonly #url: string;
  readonly #silenceMs: number;
  #ready: Buffer[] = [];
  #readyBytes = 0;
  #readAhead = READ_AHEAD_BYTES;
  #restsUntil = 0;
  #failure: TailraceError | undefined;
  #wake: (() => void) | undefined;

  /** A read fails once the server has said nothing for `silenceMs`. */
  constructor(client: pg.Client, url: string, silenceMs: number) {
    this.#socket = client.connection.stream;
    this.#url = url;
    this.#silenceMs = silenceMs;

    const framer = new Framer();
    const keep = (messages: Buffer): void => {
      this.#ready.push(messages);
      this.#readyBytes += messages.length;
    };
    this.#socket.removeAllListeners('data');
    this.#socket.on('data', (chunk: Buffer) => {
      framer.push(chunk, keep);
      if (this.#readyBytes >= this.#readAhead) this.#socket.pause();
      this.#wake?.();
    });
    this.#socket.on('error', (error) => this.fail(error));
    this.#socket.on('close', () => this.fail(new Error('the connection was closed')));
  }

  get failed(): boolean {
    return this.#failure !== undefined;
  }

  send(type: string, body: Buffer): void {
    if (this.#socket.writable) this.#socket.write(Buffer.concat([headerFor(type, body), body]));
  }

  /** All the whole messages that have arrived, and at least one. */
  async read(): Promise<Buffer[]> {
    while (this.#ready.length === 0) {
      if (this.#failure) throw this.#failure;
      this.#socket.resume();
      const deadline = setTimeout(() => this.fail(new Error('the server went silent')), this.#silenceMs);
      await new Promise<void>((resolve) => (this.#wake = resolve));
      clearTimeout(deadline);
    }
    const ready = this.#ready;
    this.#ready = [];
    this.#readyBytes = 0;
    this.#socket.resume();
    return ready;
  }

  /**
   * Like `read`, up to about `bytes`, for when throughput matters more than delay. It empties the socket at once, and then
   * leaves it unread for a while: the kernel merges the server's many small writes, which spares it much system time.
   */
  async gulp(bytes: number): Promise<Buffer[]> {
    await (this.#ready.length === 0 ? this.#empty() : nextTurn());
    if (this.#ready.length === 0) return this.read();
    let size = 0;
    const count = this.#ready.findIndex(({ length }) => (size += length) >= bytes) + 1;
    this.#readyBytes -= size;
    return this.#ready.splice(0, count || Infinity);
  }

  async #empty(): Promise<void> {
    const rest = this.#restsUntil - performance.now();
    if (rest > 0) await sleep(rest);
    this.#readyBytes = 0;
    this.#readAhead = GULP_BYTES;
    this.#socket.resume();
    // The first turn may end before the socket is polled.
    await nextTurn();
    for (let before = -Infinity; this.#readyBytes - before >= TRICKLE_BYTES; await nextTurn())
      before = this.#readyBytes;
    this.#socket.pause();
    this.#readAhead = READ_AHEAD_BYTES;
    this.#restsUntil = this.#readyBytes < GULP_BYTES ? performance.now() + REST_MS : 0;
  }

  /** Runs statements, up to the start of a replication stream. If `onRow` throws, the connection is given up. */
  async query(sql: string, onRow: RowHandler = () => {}): Promise<void> {
    const replies = this.replies(sql, onRow);
    while (!(await replies.next()).done);
  }

  /** Like `query`, but goes on only as fast as it is iterated. */
  async *replies(sql: string, onRow: RowHandler): AsyncGenerator<void> {
    this.send('Q', Buffer.from(`${sql}\0`));
    let statement = 0;
    try {
      for (;;) {
        const buffers = await this.read();
        for (const [index, bytes] of buffers.entries()) {
          for (let at = 0; at < bytes.length; at = messageEnd(bytes, at)) {
            const type = bytes[at];
            if (type === DATA_ROW) onRow(bytes, at + HEADER_SIZE + 2, statement);
            else if (type === COMMAND_COMPLETE) statement++;
            else if (type === ERROR_RESPONSE) throw this.errorAt(bytes, at);
            else if (type === READY_FOR_QUERY || type === COPY_BOTH_RESPONSE) {
              const rest = [bytes.subarray(messageEnd(bytes, at)), ...buffers.slice(index + 1)];
              this.#ready.unshift(...rest.filter(({ length }) => length > 0));
              return;
            }
          }
        }
        yield;
      }
    } catch (error) {
      this.fail(error);
      throw error;
    }
  }

  errorAt(bytes: Buffer, at: number): TailraceError {
    const fields = bytes.toString('utf8', at + HEADER_SIZE, messageEnd(bytes, at)).split('\0');
    const field = (tag: string): string | undefined => fields.find((text) => text.startsWith(tag))?.slice(1);
    const error = new pg.DatabaseError(field('M') ?? '', 0, 'error');
    return postgresError(Object.assign(error, { code: field('C'), hint: field('H') }), this.#url);
  }

  /** Drops the connection. Reads get what had arrived, and then this error. */
  fail(error: unknown): void {
    this.#failure ??= postgresError(error, this.#url);
    this.#socket.destroy();
    this.#wake?.();
  }

  /** Resolves once the server has acted on all that was sent and has let go, or has had its time to. */
  async close(): Promise<void> {
    if (this.#socket.destroyed) return;
    this.send('X', Buffer.alloc(0));
    this.#socket.removeAllListeners('data').resume();
    const deadline = setTimeout(() => this.#socket.destroy(), GOODBYE_MS);
    await new Promise((resolve) => this.#socket.once('close', resolve));
    clearTimeout(deadline);
  }
}
