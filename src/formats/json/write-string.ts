import { BACKSLASH, QUOTE, SPACE } from '../ascii.ts';
import type { ByteWriter } from '../byte-writer.ts';

/** Room is reserved a piece at a time, as a byte may take six but hardly ever does. */
const PIECE = 4096;
const WORDS_FROM = 16;
const REMEMBERED_SIZE = 4 << 20;
const HEX = Buffer.from('0123456789ABCDEF');
const SHORT_ESCAPES = new Uint8Array(BACKSLASH + 1);
for (const [index, byte] of Buffer.from('"\\\b\f\n\r\t').entries()) SHORT_ESCAPES[byte] = '"\\bfnrt'.charCodeAt(index);

// Rows that follow one another share a buffer, so one view serves many.
let viewed: Buffer | undefined;
let lastView: DataView;

function viewOf(source: Buffer): DataView {
  if (source === viewed) return lastView;
  const view = new DataView(source.buffer, source.byteOffset, source.length);
  if (source.buffer.byteLength <= REMEMBERED_SIZE) [viewed, lastView] = [source, view];
  return view;
}

/** Writes UTF-8 as a JSON string, and says whether it was all ASCII. */
export function writeString(out: ByteWriter, source: Buffer, start: number, end: number): boolean {
  const words = end - start >= WORDS_FROM ? viewOf(source) : undefined;
  out.byte(QUOTE);
  let from = start;
  let seen = 0;
  do {
    const stop = Math.min(end, from + PIECE);
    out.reserve(6 * (stop - from) + 1);
    const { bytes, view } = out;
    let at = out.length;
    while (from < stop) {
      if (words) {
        for (; from + 4 <= stop; from += 4, at += 4) {
          const word = words.getInt32(from, true);
          // Flipping one bit puts the quote next to the control characters; a borrow then shows any byte to escape.
          const suspects = ((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101);
          if ((suspects & ~word & 0x80808080) !== 0) break;
          view.setInt32(at, word, true);
          seen |= word;
        }
      }
      for (const last = words ? Math.min(stop, from + 4) : stop; from < last; from++) {
        const byte = source[from]!;
        seen |= byte;
        if (byte >= SPACE && byte !== QUOTE && byte !== BACKSLASH) bytes[at++] = byte;
        else at = escape(bytes, at, byte);
      }
    }
    out.length = at;
  } while (from < end);
  out.bytes[out.length++] = QUOTE;
  return (seen & 0x80808080) === 0;
}

function escape(bytes: Buffer, at: number, byte: number): number {
  bytes[at] = BACKSLASH;
  if ((bytes[at + 1] = SHORT_ESCAPES[byte]!) !== 0) return at + 2;
  bytes.write('u00', at + 1, 'latin1');
  bytes[at + 4] = HEX[byte >> 4]!;
  bytes[at + 5] = HEX[byte & 15]!;
  return at + 6;
}

/** The slow and easy way, for text that is a string already. */
export function writeText(out: ByteWriter, text: string): void {
  const bytes = Buffer.from(text);
  writeString(out, bytes, 0, bytes.length);
}
