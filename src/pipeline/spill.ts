import { TemporaryFile, type Extent } from '../change/temporary-file.ts';

export const BUCKETS = 512;
const BUFFER_BYTES = 16 * 1024;

const NO_ROOM = new DataView(new ArrayBuffer(0));

interface Bucket {
  view: DataView;
  used: number;
  /** Where its earlier bytes are in the file. */
  readonly extents: Extent[];
}

/** Entries sorted into buckets in a temporary file, so that one bucket at a time can be read back in memory. */
export class Spill {
  /** Where in the view from `append` the entry goes. */
  at: number = 0;
  readonly #buckets: Bucket[] = Array.from({ length: BUCKETS }, () => ({
    view: NO_ROOM,
    used: 0,
    extents: [],
  }));
  readonly #file = new TemporaryFile('The hashes of a comparison');

  /** Makes room for an entry. */
  append(index: number, size: number): DataView {
    const bucket = this.#buckets[index]!;
    if (bucket.used + size > bucket.view.byteLength) {
      if (bucket.used > 0) bucket.extents.push(this.#file.append(Buffer.from(bucket.view.buffer, 0, bucket.used)));
      bucket.used = 0;
      if (bucket.view.byteLength !== BUFFER_BYTES || size > BUFFER_BYTES) {
        bucket.view = new DataView(Buffer.allocUnsafeSlow(Math.max(size, BUFFER_BYTES)).buffer);
      }
    }
    this.at = bucket.used;
    bucket.used += size;
    return bucket.view;
  }

  /** A bucket's entries in the order that they were appended, several to a buffer. */
  *read(index: number): Generator<Buffer> {
    const { view, used, extents } = this.#buckets[index]!;
    for (const extent of extents) yield this.#file.read(extent);
    yield Buffer.from(view.buffer, 0, used);
  }

  close(): void {
    this.#file.close();
  }
}
