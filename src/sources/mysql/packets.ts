import type { Socket } from 'node:net';
import { TailraceError } from '../../change/error.ts';
import { socketOf, type Connection } from '../../clients/mysql.ts';
import { uintAt } from './binlog/input.ts';

const HEADER = 4;
/** A packet of this length goes on in the next. */
const FULL_PACKET = 0xffffff;
const MAX_MESSAGE = 2 ** 30 + 2 ** 20;
const READ_AHEAD = 1 << 20;
const ERROR_PACKET = 0xff;
const EOF_PACKET = 0xfe;

/** Bytes that arrive in pieces, and are read in runs that may span them. */
export class ByteQueue {
  /** After `has(count)`, the next `count` bytes are in here, from `at`. The queue never reuses it. */
  bytes: Buffer = Buffer.alloc(0);
  at: number = 0;
  queued: number = 0;
  readonly #pieces: Buffer[] = [];

  push(piece: Buffer): void {
    this.#pieces.push(piece);
    this.queued += piece.length;
  }

  has(count: number): boolean {
    const left = this.bytes.length - this.at;
    if (left >= count) return true;
    if (left + this.queued < count) return false;
    const parts = left > 0 ? [this.bytes.subarray(this.at)] : [];
    for (let missing = count - left; missing > 0; missing -= parts.at(-1)!.length) {
      const piece = this.#pieces[0]!;
      // Only the run itself is copied.
      const splits = parts.length > 0 && piece.length > missing;
      parts.push(splits ? piece.subarray(0, missing) : this.#pieces.shift()!);
      if (splits) this.#pieces[0] = piece.subarray(missing);
    }
    this.bytes = parts.length === 1 ? parts[0]! : Buffer.concat(parts);
    this.at = 0;
    this.queued -= this.bytes.length - left;
    return true;
  }
}

/** The server's messages, cut from its bytes. After `next`, the message is `bytes[start..end)`. */
export class Packets {
  readonly queue: ByteQueue = new ByteQueue();
  bytes: Buffer = Buffer.alloc(0);
  start: number = 0;
  end: number = 0;
  #parts: Buffer[] = [];

  /** Returns false if more bytes are needed. Throws what the server reports, in mysql2's form. */
  next(): boolean {
    const { queue } = this;
    for (;;) {
      if (!queue.has(HEADER)) return false;
      const length = uintAt(queue.bytes, queue.at, 3);
      if (!queue.has(HEADER + length)) return false;
      this.bytes = queue.bytes;
      this.start = queue.at + HEADER;
      this.end = queue.at = this.start + length;
      if (length < FULL_PACKET && this.#parts.length === 0) break;
      if (this.#parts.push(this.bytes.subarray(this.start, this.end)) * FULL_PACKET > MAX_MESSAGE + FULL_PACKET) {
        throw new TailraceError('limit', 'MySQL sent a message of more than 1 GiB.');
      }
      if (length === FULL_PACKET) continue;
      this.bytes = Buffer.concat(this.#parts.splice(0));
      this.start = 0;
      this.end = this.bytes.length;
      break;
    }
    if (this.bytes[this.start] !== ERROR_PACKET) return true;
    const message = this.bytes.toString('utf8', this.start + 3, this.end).replace(/^#.{5}/, '');
    throw Object.assign(new Error(message), { errno: this.bytes.readUInt16LE(this.start + 1) });
  }

  get isEof(): boolean {
    return this.bytes[this.start] === EOF_PACKET && this.end - this.start < 9;
  }
}

/** Sends one command on an idle connection, and reads the answer in mysql2's stead, which is several times quicker. */
export class Command {
  readonly packets: Packets = new Packets();
  readonly #socket: Socket;
  readonly #driverListeners: ((piece: Buffer) => void)[];
  #wake: (() => void) | undefined;

  constructor(connection: Connection, payload: Buffer) {
    this.#socket = socketOf(connection);
    this.#driverListeners = this.#socket.listeners('data') as ((piece: Buffer) => void)[];
    this.#socket.removeAllListeners('data').on('data', this.#receive).on('close', this.#rouse);
    for (let at = 0, sequence = 0; at <= payload.length; at += FULL_PACKET, sequence++) {
      const part = payload.subarray(at, at + FULL_PACKET);
      this.#socket.write(Buffer.concat([Buffer.of(part.length, part.length >> 8, part.length >> 16, sequence), part]));
    }
  }

  /** Waits for more bytes, and says how many came within `milliseconds`. */
  async more(milliseconds?: number): Promise<number> {
    if (this.#socket.destroyed) throw new Error('The connection was lost.');
    const { queued } = this.packets.queue;
    this.#socket.resume();
    const timer = milliseconds === undefined ? undefined : setTimeout(this.#rouse, milliseconds);
    await new Promise<void>((resolve) => (this.#wake = resolve));
    clearTimeout(timer);
    return this.packets.queue.queued - queued;
  }

  /** Hands the connection back to mysql2, once the whole answer has been read. */
  finish(): void {
    this.#socket.off('data', this.#receive).off('close', this.#rouse);
    for (const listener of this.#driverListeners) this.#socket.on('data', listener);
    this.#socket.resume();
  }

  readonly #receive = (piece: Buffer): void => {
    this.packets.queue.push(piece);
    if (this.packets.queue.queued > READ_AHEAD) this.#socket.pause();
    this.#rouse();
  };

  /** Lets the socket deliver all that it has first. */
  readonly #rouse = (): void => {
    if (this.#wake) setImmediate(this.#wake);
    this.#wake = undefined;
  };
}
