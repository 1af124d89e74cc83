import { hasView, viewOf } from '../../change/data-view.ts';
import { BACKSLASH, QUOTE } from '../ascii.ts';
import type { ByteWriter } from '../byte-writer.ts';

/** Room is reserved a piece at a time, as a byte may take six but hardly ever does. */
const PIECE = 4096;
const WORDS_FROM = 16;
const LOWER_U = 0x75;
const TWO_ZEROS = 0x3030;
const HEX = Buffer.from('0123456789ABCDEF');
const SHORT_ESCAPES = new Uint8Array(BACKSLASH + 1);
for (const [index, byte] of Buffer.from('"\\\b\f\n\r\t').entries()) SHORT_ESCAPES[byte] = '"\\bfnrt'.charCodeAt(index);

/** Writes UTF-8 as a JSON string, and says whether it was all ASCII. */
export function writeString(out: ByteWriter, source: Buffer, start: number, end: number): boolean {
  const words = end - start >= WORDS_FROM || hasView(source) ? viewOf(source) : undefined;
  let from = start;
  let seen = 0;
  do {
    const stop = Math.min(end, from + PIECE);
    out.reserve(6 * (stop - from) + 2);
    const { view } = out;
    let at = out.length;
    if (from === start) view.setUint8(at++, QUOTE);
    while (from < stop) {
      // A lone byte passes for a word whose other three are plain.
      const size = words && from + 4 <= stop ? 4 : 1;
      const word = size === 4 ? words!.getInt32(from, true) : source[from]! | 0x41414100;
      view.setInt32(at, word, true);
      seen |= word;
      // Flipping one bit puts the quote next to the control characters; a borrow then shows the first byte to escape.
      const suspects = (((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & ~word & 0x80808080;
      if (suspects === 0) {
        from = (from + size) | 0;
        at = (at + size) | 0;
      } else {
        const plain = 3 - (Math.clz32(suspects & (~suspects + 1)) >> 3);
        at = escape(view, at + plain, (word >> (8 * plain)) & 0xff);
        from += plain + 1;
      }
    }
    view.setUint8(at, QUOTE);
    out.length = at;
  } while (from < end);
  out.length++;
  return (seen & 0x80808080) === 0;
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
