import { QUOTE } from '../ascii.ts';
import type { ByteWriter } from '../byte-writer.ts';

const LETTERS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789';
export const BASE64: Buffer = Buffer.from(`${LETTERS}+/`);
export const BASE64_URL: Buffer = Buffer.from(`${LETTERS}-_`);
const PAD = 0x3d;
/** Below this many digits, a loop beats four calls into native code. */
const NATIVE_FROM = 96;
/** Six digits make four letters. */
const NATIVE_PIECE = 6 * 8192;

/** Writes lower-case hex digits as a JSON string of base64. */
export function writeHexAsBase64(out: ByteWriter, hex: Buffer, start: number, end: number, alphabet = BASE64): void {
  out.reserve(Math.ceil((end - start) / 6) * 4 + 2);
  const { bytes } = out;
  let at = out.length;
  bytes[at++] = QUOTE;
  let from = start;
  while (end - from >= NATIVE_FROM) {
    const count = Math.min(NATIVE_PIECE, end - from - ((end - from) % 6));
    const piece = Buffer.from(hex.toString('latin1', from, (from += count)), 'hex');
    at += bytes.write(piece.toString(alphabet === BASE64 ? 'base64' : 'base64url'), at, 'latin1');
  }
  for (; from < end; from += 6) {
    const count = Math.min(6, end - from);
    let bits = 0;
    for (let index = from; index < from + count; index++)
      bits = (bits << 4) | ((hex[index]! & 15) + 9 * (hex[index]! >> 6));
    bits <<= 4 * (6 - count);
    bytes[at++] = alphabet[bits >> 18]!;
    bytes[at++] = alphabet[(bits >> 12) & 63]!;
    bytes[at++] = count > 2 ? alphabet[(bits >> 6) & 63]! : PAD;
    bytes[at++] = count > 4 ? alphabet[bits & 63]! : PAD;
  }
  bytes[at++] = QUOTE;
  out.length = at;
}
