import { viewFor } from '../change/data-view.ts';

const INITIAL_CAPACITY = 1024;
const KEPT_CAPACITY = 4 << 20;
/** Room past every reservation, so that a copy may write whole words. */
const SLACK = 16;
/** Past these lengths one native copy is quicker than a loop over bytes, or over words. */
const LOOP_LIMIT = 48;
const WORDS_LIMIT = 192;
const ZERO = 0x30;
const DIGIT_PAIRS = Uint16Array.from({ length: 100 }, (_, pair) => ((ZERO + pair / 10) << 8) | (ZERO + (pair % 10)));

/** Bytes that are written again and again, such as a member's name, in the form that is quickest to copy. */
export class Literal {
  readonly bytes: Buffer;
  readonly length: number;
  /** Eight bytes to each, in pairs. Empty if it is too long for a loop, or if one is a NaN, whose bits a copy may change. */
  readonly words: readonly number[];

  constructor(content: string | Uint8Array) {
    this.bytes = Buffer.from(content);
    this.length = this.bytes.length;
    const count = this.length > LOOP_LIMIT ? 0 : 2 * Math.ceil(this.length / 16);
    const padded = Buffer.concat([this.bytes], 8 * count);
    const words = Array.from({ length: count }, (_, word) => padded.readDoubleLE(8 * word));
    this.words = words.some(Number.isNaN) ? words.slice(0, 0) : words;
  }
}

/**
 * A buffer that grows at its end. To write by hand, `reserve`, then fill `bytes` or `view` and move `length`. A write
 * may clobber a few bytes past its own end, so do not move `length` back to patch earlier bytes with these methods.
 */
export class ByteWriter {
  bytes: Buffer;
  view: DataView;
  length: number = 0;
  #limit: number;

  constructor(capacity: number = INITIAL_CAPACITY) {
    this.bytes = Buffer.allocUnsafeSlow(capacity + SLACK);
    this.view = new DataView(this.bytes.buffer);
    this.#limit = capacity;
  }

  /** Makes room for `count` more bytes. It may replace `bytes` and `view`. */
  reserve(count: number): void {
    if (this.length + count > this.#limit) this.#resize(Math.max(this.length + count, 2 * this.#limit));
  }

  /** Empties it, and gives back the memory that a huge value took. */
  clear(): void {
    this.length = 0;
    if (this.#limit > KEPT_CAPACITY) this.#resize(INITIAL_CAPACITY);
  }

  /** What was written. The next write or `clear` may change it. */
  contents(): Buffer {
    return this.bytes.subarray(0, this.length);
  }

  byte(value: number): void {
    this.reserve(1);
    this.bytes[this.length++] = value;
  }

  literal({ bytes, words, length }: Literal): void {
    this.reserve(length);
    const { view, length: at } = this;
    if (8 * words.length < length) this.bytes.set(bytes, at);
    for (let word = 0; word < words.length; word += 2) {
      view.setFloat64(at + 8 * word, words[word]!, true);
      view.setFloat64(at + 8 * word + 8, words[word + 1]!, true);
    }
    this.length = at + length;
  }

  /** Copies all of `source`, and is quicker than `copy` if that is long. */
  whole(source: Uint8Array): void {
    this.reserve(source.length);
    this.bytes.set(source, this.length);
    this.length += source.length;
  }

  copy(source: Uint8Array, start: number = 0, end: number = source.length): void {
    this.reserve(end - start);
    const { bytes, view } = this;
    let at = this.length;
    this.length += end - start;
    const words = end + 3 <= source.length && end - start <= WORDS_LIMIT && viewFor(source, 0);
    if (words) for (; start < end; start += 4, at += 4) view.setInt32(at, words.getInt32(start, true), true);
    else if (end - start <= LOOP_LIMIT) while (start < end) bytes[at++] = source[start++]!;
    else bytes.set(new Uint8Array(source.buffer, source.byteOffset + start, end - start), at);
  }

  /** Copies the first `count` bytes of another writer. */
  append(other: ByteWriter, count: number = other.length): void {
    if (count > WORDS_LIMIT) return this.copy(other.bytes, 0, count);
    this.reserve(count);
    const { view, length: at } = this;
    const source = other.view;
    for (let from = 0; from < count; from += 4) view.setInt32(at + from, source.getInt32(from, true), true);
    this.length = at + count;
  }

  /** For short text that is known to be ASCII, or to have a character for each byte. */
  ascii(text: string): void {
    const count = text.length;
    this.reserve(count);
    const { bytes, length: at } = this;
    for (let index = 0; index < count; index++) bytes[at + index] = text.charCodeAt(index);
    this.length = at + count;
  }

  text(text: string): void {
    this.reserve(Buffer.byteLength(text));
    this.length += this.bytes.write(text, this.length);
  }

  /** Writes a safe integer or a bigint in decimal. */
  integer(value: number | bigint): void {
    if (typeof value === 'bigint') return this.ascii(value.toString());
    if (value < 0) this.byte(0x2d);
    const size = Math.abs(value);
    const high = Math.floor(size / 1e9);
    const leading = high === 0 ? size | 0 : high | 0;
    let count = 1;
    for (let power = 10; power <= leading; power *= 10) count++;
    this.digits(leading, count);
    if (high !== 0) this.digits(size - high * 1e9, 9);
  }

  /** Writes a number below 2^31 as exactly `count` digits. */
  digits(value: number, count: number): void {
    this.reserve(count);
    const { view, length: first } = this;
    let rest = value | 0;
    for (let at = first + count - 2; at >= first; at -= 2) {
      const next = (rest / 100) | 0;
      view.setUint16(at, DIGIT_PAIRS[rest - next * 100]!);
      rest = next;
    }
    if (count & 1) view.setUint8(first, ZERO + (rest % 10));
    this.length = first + count;
  }

  #resize(capacity: number): void {
    const bytes = Buffer.allocUnsafeSlow(capacity + SLACK);
    this.bytes.copy(bytes, 0, 0, this.length);
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer);
    this.#limit = capacity;
  }
}
