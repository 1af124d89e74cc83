import { ByteWriter } from './byte-writer.ts';

const SLAB_BYTES = 64 * 1024;

let slab = new ByteWriter(0);

/** Where a decoder writes its next row's cells. What is in it is never written over, so the row can be a view on it. */
export function cellSlab(): ByteWriter {
  if (slab.length >= Math.min(slab.bytes.length, SLAB_BYTES) - 4096) slab = new ByteWriter(SLAB_BYTES);
  return slab;
}
