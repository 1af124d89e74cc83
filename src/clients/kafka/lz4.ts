// https://github.com/lz4/lz4/blob/dev/doc/lz4_Frame_format.md
import { compressSync, decompressFrameSync, uncompressSync } from 'lz4-napi';

/** The codec's number in a batch's attributes. */
export const LZ4 = 3;

/** The magic number; independent blocks with no checksums; blocks of up to 1 MiB; a checksum of those two bytes. */
const FRAME_START = Buffer.from([0x04, 0x22, 0x4d, 0x18, 0x60, 0x60, 0x51]);
const FRAME_END = Buffer.alloc(4);
const MAX_BLOCK_BYTES = 1 << 20;
const BLOCK_BYTES = 512 * 1024;
const SIZE_BYTES = 4;

/**
 * The parts of a frame, unless compressing saves nothing. The library's own frames take twice as long as its blocks,
 * as it sets up several megabytes for each.
 */
export function lz4Frame(plain: Buffer): Buffer[] | undefined {
  const blocks: Buffer[] = [];
  let size = FRAME_START.length + FRAME_END.length;
  for (let at = 0; at < plain.length; at += BLOCK_BYTES) {
    const block = compressSync(plain.subarray(at, at + BLOCK_BYTES));
    // The library starts a block with its size before compression, where a frame has the size after.
    block.writeUInt32LE(block.length - SIZE_BYTES);
    blocks.push(block);
    size += block.length;
  }
  return size < plain.length ? [FRAME_START, ...blocks, FRAME_END] : undefined;
}

/**
 * A frame of one block, as nearly all of ours are, is read as that block. The library's frame reader sets up megabytes
 * for each frame, and so doubles the memory of a process that reads a backlog.
 */
export function readLz4Frame(frame: Buffer): Buffer {
  const block = frame.subarray(FRAME_START.length, -FRAME_END.length);
  const isOneBlock =
    block.length > SIZE_BYTES &&
    block.readUInt32LE() === block.length - SIZE_BYTES &&
    FRAME_START.equals(frame.subarray(0, FRAME_START.length));
  if (!isOneBlock) return decompressFrameSync(frame);
  // Here the library wants the size after decompression, and makes do with an upper bound.
  block.writeUInt32LE(MAX_BLOCK_BYTES);
  try {
    return uncompressSync(block);
  } finally {
    block.writeUInt32LE(block.length - SIZE_BYTES);
  }
}
