import { hasView, viewOf } from '../../change/data-view.ts';
import { BACKSLASH, QUOTE, SPACE } from '../ascii.ts';
import type { ByteWriter } from '../byte-writer.ts';

/** Room is reserved a piece at a time, as a byte may take six but hardly ever does. */
const PIECE = 4096;
const WORDS_FROM = 16;
const HIGH_BITS = 0x80808080 | 0;
const LOWER_U = 0x75;
const TWO_ZEROS = 0x3030;
const HEX = Buffer.from('0123456789ABCDEF');
const SHORT_ESCAPES = new Uint8Array(BACKSLASH + 1);
for (const [index, byte] of Buffer.from('"\\\b\f\n\r\t').entries()) SHORT_ESCAPES[byte] = '"\\bfnrt'.charCodeAt(index);

/** Writes UTF-8 as a JSON string, and says whether it was all ASCII. */
export function writeString(out: ByteWriter, source: Buffer, start: number, end: number): boolean {
  out.byte(QUOTE);
  let seen = 0;
  for (let from = start; from < end; from += PIECE) seen |= writePiece(out, source, from, Math.min(end, from + PIECE));
  out.byte(QUOTE);
  return (seen & HIGH_BITS) === 0;
}

/** Returns the bits that were set in any of its words. */
function writePiece(out: ByteWriter, source: Buffer, from: number, end: number): number {
  out.reserve(6 * (end - from));
  const { view } = out;
  let at = out.length | 0;
  let seen = 0;
  if (end - from >= WORDS_FROM || hasView(source)) {
    const words = viewOf(source);
    for (const last = (end - 4) | 0; from <= last;) {
      const word = words.getInt32(from, true);
      view.setInt32(at, word, true);
      seen |= word;
      // Flipping one bit puts the quote next to the control characters; a borrow then shows the first byte to escape.
      const suspects = (((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & ~word & HIGH_BITS;
      if (suspects === 0) {
        from = (from + 4) | 0;
        at = (at + 4) | 0;
      } else {
        const plain = 3 - (Math.clz32(suspects & (~suspects + 1)) >> 3);
        at = escape(view, (at + plain) | 0, (word >> (plain << 3)) & 0xff);
        from = (from + plain + 1) | 0;
      }
    }
  }
  for (; from < end; from++) {
    const byte = source[from]!;
    seen |= byte;
    if (byte < SPACE || byte === QUOTE || byte === BACKSLASH) at = escape(view, at, byte);
    else view.setUint8(at++, byte);
  }
  out.length = at;
  return seen;
}

function escape(view: DataView, at: number, byte: number): number {
  const letter = SHORT_ESCAPES[byte]!;
  view.setUint16(at, (BACKSLASH << 8) | (letter || LOWER_U));
  if (letter) return at + 2;
  view.setUint32(at + 2, (TWO_ZEROS << 16) | (HEX[byte >> 4]! << 8) | HEX[byte & 15]!);
  return at + 6;
}

/** The slow and easy way, for text that is a string already. */
export function writeText(out: ByteWriter, text: string): void {
  const bytes = Buffer.from(text);
  writeString(out, bytes, 0, bytes.length);
}
