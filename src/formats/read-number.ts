// Numbers from canonical cells. Most are short, and need no string.
import { DOT, isDigit, MINUS, ZERO } from './ascii.ts';

/** So many digits fit a number with room to spare, and six bytes. */
const SHORT_DIGITS = 14;

/** Each is exact. */
export const POWERS_OF_TEN: readonly number[] = Array.from({ length: 16 }, (_, power) => Number(`1e${power}`));

/** The digits as one integer, whatever the decimal point. */
export function readUnscaled(source: Buffer, start: number, end: number): number | bigint {
  if (end - start > SHORT_DIGITS) return BigInt(source.toString('latin1', start, end).replace('.', ''));
  let size = 0;
  for (let at = start; at < end; at++) if (source[at]! >= ZERO) size = 10 * size + source[at]! - ZERO;
  return source[start] === MINUS ? -size : size;
}

export function readFloat(source: Buffer, start: number, end: number): number {
  let point = end - 1;
  let isShort = end - start <= SHORT_DIGITS;
  for (let at = source[start] === MINUS ? start + 1 : start; isShort && at < end; at++) {
    if (source[at] === DOT) point = at;
    else isShort = isDigit(source[at]);
  }
  // The quotient of two exact numbers is rounded once, as the text would be.
  if (isShort) return Number(readUnscaled(source, start, end)) / POWERS_OF_TEN[end - 1 - point]!;
  return Number(source.toString('latin1', start, end));
}
