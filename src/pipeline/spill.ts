import { TemporaryFile, type Extent } from '../change/temporary-file.ts';

export const BUCKETS = 512;
const BUFFER_BYTES = 16 * 1024;

interface Bucket {
  buffer: Buffer;
  used: number;
  /** Where its earlier bytes are in the file. */
  readonly extents: Extent[];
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
  readonly #file = new TemporaryFile('The hashes of a comparison');

  /** Makes room for an entry. */
  append(index: number, size: number): Buffer {
    const bucket = this.#buckets[index]!;
    if (bucket.used + size > bucket.buffer.length) {
      if (bucket.used > 0) bucket.extents.push(this.#file.append(bucket.buffer.subarray(0, bucket.used)));
      bucket.used = 0;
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
    for (const extent of extents) yield this.#file.read(extent);
    yield buffer.subarray(0, used);
  }

  close(): void {
    this.#file.close();
  }
}
