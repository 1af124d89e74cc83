// https://github.com/lz4/lz4/blob/dev/doc/lz4_Frame_format.md
// The library's own frames take twice as long as its blocks, and twice the memory, as it sets up megabytes for each.
import { compressSync, decompressFrameSync, uncompressSync } from 'lz4-napi';

/** The codec's number in a batch's attributes. */
export const LZ4 = 3;

/** The magic number; independent blocks with no checksums; blocks of up to 64 KiB; a checksum of those two bytes. */
const FRAME_START = Buffer.from([0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82]);
const FRAME_END = Buffer.alloc(4);
const MAX_BLOCK_BYTES = 1 << 16;
/** Just under the maximum, where the library can use a smaller table and is a quarter quicker. */
const BLOCK_BYTES = 65_000;
const SIZE_BYTES = 4;
const STORED = 2 ** 31;

/** The most that a frame takes for this many bytes, if they came in pieces of half a block or more. */
export function lz4Bound(size: number): number {
  return FRAME_START.length + size + (size >> 11) + SIZE_BYTES + FRAME_END.length;
}

/** The blocks do not refer to `plain`, which may be reused. */
export function lz4Blocks(plain: Buffer): Buffer[] {
  const blocks: Buffer[] = [];
  for (let at = 0; at < plain.length; at += BLOCK_BYTES) {
    const piece = plain.subarray(at, at + BLOCK_BYTES);
    const packed = compressSync(piece);
    // The library starts a block with its size before compression, where a frame has the size after.
    const saves = packed.length - SIZE_BYTES < piece.length;
    const block = saves ? packed : Buffer.concat([FRAME_END, piece]);
    block.writeUInt32LE(block.length - SIZE_BYTES + (saves ? 0 : STORED));
    blocks.push(block);
  }
  return blocks;
}

/** The parts of a frame. */
export function lz4Frame(blocks: readonly Buffer[]): Buffer[] {
  return [FRAME_START, ...blocks, FRAME_END];
}

/** Frames like ours, which Java's producer writes too, are read block by block. */
export function readLz4Frame(frame: Buffer): Buffer {
  if (!FRAME_START.equals(frame.subarray(0, FRAME_START.length))) return decompressFrameSync(frame);
  const pieces: Buffer[] = [];
  for (let at = FRAME_START.length, size; (size = frame.readUInt32LE(at)) !== 0;) {
    const block = frame.subarray(at, (at += SIZE_BYTES + (size % STORED)));
    pieces.push(size < STORED ? unpack(block, size) : block.subarray(SIZE_BYTES));
  }
  return Buffer.concat(pieces);
}

/** Here the library wants the size after decompression, and makes do with an upper bound. */
function unpack(block: Buffer, size: number): Buffer {
  block.writeUInt32LE(MAX_BLOCK_BYTES);
  try {
    return uncompressSync(block);
  } finally {
    block.writeUInt32LE(size);
  }
}
