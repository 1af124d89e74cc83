import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export const BUCKETS = 512;
const BUFFER_BYTES = 16 * 1024;

interface Bucket {
  buffer: Buffer;
  used: number;
  /** Where its earlier bytes are in the file: offset, length, offset, length. */
  readonly extents: number[];
}

/** Entries sorted into buckets in a temporary file, so that one bucket at a time can be read back in memory. */
export class Spill {
  /** Where in the buffer from `append` the entry goes. */
  at: number = 0;
  readonly #buckets: Bucket[] = Array.from({ length: BUCKETS }, () => ({
    buffer: Buffer.alloc(0),
    used: 0,
    extents: [],
  }));
  #file: number | undefined;
  #fileSize = 0;

  /** Makes room for an entry. */
  append(index: number, size: number): Buffer {
    const bucket = this.#buckets[index]!;
    if (bucket.used + size > bucket.buffer.length) {
      if (bucket.used > 0) this.#write(bucket);
      if (bucket.buffer.length !== BUFFER_BYTES || size > BUFFER_BYTES) {
        bucket.buffer = Buffer.allocUnsafe(Math.max(size, BUFFER_BYTES));
      }
    }
    this.at = bucket.used;
    bucket.used += size;
    return bucket.buffer;
  }

  /** A bucket's entries in the order that they were appended, several to a buffer. */
  *read(index: number): Generator<Buffer> {
    const { buffer, used, extents } = this.#buckets[index]!;
    for (let at = 0; at < extents.length; at += 2) {
      const bytes = Buffer.allocUnsafe(extents[at + 1]!);
      readSync(this.#file!, bytes, 0, bytes.length, extents[at]!);
      yield bytes;
    }
    yield buffer.subarray(0, used);
  }

  close(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
  }

  #write(bucket: Bucket): void {
    if (this.#file === undefined) {
      // It holds keys. With no name, nobody can open it, and it goes when the process does.
      const path = join(tmpdir(), `tailrace-${randomUUID()}`);
      this.#file = openSync(path, 'wx+', 0o600);
      unlinkSync(path);
    }
    writeFileSync(this.#file, bucket.buffer.subarray(0, bucket.used));
    bucket.extents.push(this.#fileSize, bucket.used);
    this.#fileSize += bucket.used;
    bucket.used = 0;
  }
}
