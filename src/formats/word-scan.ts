// Looks for a few kinds of byte in four bytes at once, which are read in little-endian order.
import { viewOf } from '../change/data-view.ts';

export const HIGH_BITS: number = 0x80808080 | 0;

/**
 * Marks the first byte that is a backslash or, once `flip` is applied, lies below `floor`: the subtraction borrows
 * there. Both repeat one byte four times. Later bytes may be marked falsely.
 */
export function marksIn(word: number, flip: number, floor: number): number {
  return (((word ^ flip) - floor) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & ~word & HIGH_BITS;
}

/** How many bytes come before the first mark. */
export function unmarked(marks: number): number {
  return 3 - (Math.clz32(marks & (~marks + 1)) >> 3);
}

/**
 * Copies from `start` to the first byte that `marksIn` would mark, and returns its place, or at least `end`. Each byte
 * lands `shift` further on. Up to seven bytes past that place are read and written too.
 */
export function copyUnmarked(
  target: DataView,
  shift: number,
  source: DataView,
  start: number,
  end: number,
  flip: number,
  floor: number,
): number {
  let from = start;
  for (; from < end; from += 8) {
    const low = source.getInt32(from, true);
    const high = source.getInt32(from + 4, true);
    target.setInt32(from + shift, low, true);
    target.setInt32(from + shift + 4, high, true);
    const lowMarks = marksIn(low, flip, floor);
    const highMarks = marksIn(high, flip, floor);
    if ((lowMarks | highMarks) !== 0) return from + (lowMarks === 0 ? 4 : 0) + unmarked(lowMarks || highMarks);
  }
  return from;
}

/** Node's own takes longer to call than this takes on a usual cell. */
export function isAscii(bytes: Buffer, start: number, end: number): boolean {
  const words = viewOf(bytes);
  let seen = 0;
  let at = start;
  for (; at + 4 <= end; at += 4) seen |= words.getInt32(at, true);
  for (; at < end; at++) seen |= bytes[at]!;
  return (seen & HIGH_BITS) === 0;
}
