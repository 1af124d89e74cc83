import { int32LE } from '../../formats/fixed-width.ts';

const SEED = 0x9747b28c;
const MULTIPLIER = 0x5bd1e995;

/** Where Java's default partitioner puts this key: MurmurHash2, made positive, modulo the count. */
export function partitionOf(bytes: Uint8Array, start: number, end: number, count: number): number {
  let hash = SEED ^ (end - start);
  let at = start;
  for (; at + 4 <= end; at += 4) {
    const word = Math.imul(int32LE(bytes, at), MULTIPLIER);
    hash = Math.imul(hash, MULTIPLIER) ^ Math.imul(word ^ (word >>> 24), MULTIPLIER);
  }
  if (at < end) {
    for (let shift = 0; at < end; at++, shift += 8) hash ^= bytes[at]! << shift;
    hash = Math.imul(hash, MULTIPLIER);
  }
  hash = Math.imul(hash ^ (hash >>> 13), MULTIPLIER);
  return ((hash ^ (hash >>> 15)) & 0x7fffffff) % count;
}
