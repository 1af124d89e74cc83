import { TailraceError } from '../../change/error.ts';
import type { ByteWriter } from '../byte-writer.ts';

// Avro's binary encoding (avro.apache.org/docs/current/specification), straight between bytes.

/** The zigzag form of a number below this is still a safe integer. */
export const SMALL_LONG: number = 2 ** 52;
const MAX_LONG_BYTES = 10;

export function writeLong(out: ByteWriter, value: number | bigint): void {
  out.reserve(MAX_LONG_BYTES);
  const { bytes } = out;
  if (typeof value === 'bigint') {
    let rest = value < 0n ? -2n * value - 1n : 2n * value;
    for (; rest > 127n; rest >>= 7n) bytes[out.length++] = Number(rest & 127n) | 128;
    bytes[out.length++] = Number(rest);
  } else {
    let rest = value < 0 ? -2 * value - 1 : 2 * value;
    let at = out.length;
    // Four bytes are split off with one division, so that the rest is done on 32-bit integers.
    if (rest >= 2 ** 28) {
      const high = Math.floor(rest / 2 ** 28);
      for (let low = rest - high * 2 ** 28, left = 4; left > 0; left--, low >>= 7) bytes[at++] = low | 128;
      rest = high;
    }
    for (; rest > 127; rest >>= 7) bytes[at++] = rest | 128;
    bytes[at] = rest;
    out.length = at + 1;
  }
}

/** Writes `bytes` or `string`. */
export function writeBytes(out: ByteWriter, source: Uint8Array, start: number = 0, end: number = source.length): void {
  writeLong(out, end - start);
  out.copy(source, start, end);
}

/** Throws `undecodable`. */
export class AvroInput {
  readonly bytes: Buffer;
  at = 0;

  constructor(bytes: Buffer) {
    this.bytes = bytes;
  }

  /** A bigint only where a number could not hold it. */
  long(): number | bigint {
    const start = this.at;
    const first = this.bytes[start]!;
    if (first < 128) {
      this.at++;
      return (first >> 1) ^ -(first & 1);
    }
    let zigzag = 0;
    for (let weight = 1, byte = 128; byte > 127; weight *= 128) {
      byte = this.bytes[this.skip(1)]!;
      zigzag += (byte & 127) * weight;
      if (this.at - start > MAX_LONG_BYTES) this.fail('a long');
    }
    if (zigzag < 2 * SMALL_LONG) return zigzag & 1 ? -(zigzag + 1) / 2 : zigzag / 2;
    const exact = this.bytes.subarray(start, this.at).reduceRight((sum, byte) => (sum << 7n) | BigInt(byte & 127), 0n);
    return exact >> 64n ? this.fail('a long') : (exact >> 1n) ^ -(exact & 1n);
  }

  int(): number {
    const value = this.long();
    return typeof value === 'number' && value === (value | 0) ? value : this.fail('an int');
  }

  /** Moves past `size` bytes, and returns where they start. */
  skip(size: number): number {
    if (size < 0 || this.at + size > this.bytes.length) this.fail('more');
    return (this.at += size) - size;
  }

  /** Moves past `bytes` or `string`, and returns where the content starts. */
  skipBytes(): number {
    return this.skip(this.int());
  }

  /** The message holds none of the input, which may be private. */
  fail(expected: string): never {
    throw new TailraceError('undecodable', `Expected ${expected} at byte ${this.at} of the Avro.`);
  }
}
