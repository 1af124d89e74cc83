import { viewFor } from '../../change/data-view.ts';
import { BACKSLASH, QUOTE, SPACE } from '../ascii.ts';
import type { ByteWriter } from '../byte-writer.ts';
import { copyUnmarked } from '../word-scan.ts';

/** Flipping one bit puts the quote next to the control characters. */
const FLIP = 0x02020202;
const FLOOR = 0x21212121;
const LONGEST_ESCAPE = '\\u0000'.length;
const UNICODE_ESCAPE = Buffer.from('\\u').readUInt16BE();
const HEX = Buffer.from('0123456789ABCDEF');
const SHORT_ESCAPES = new Uint8Array(BACKSLASH + 1);
for (const [index, byte] of Buffer.from('"\\\b\f\n\r\t').entries()) SHORT_ESCAPES[byte] = '"\\bfnrt'.charCodeAt(index);

/** Writes UTF-8 as a JSON string. */
export function writeString(out: ByteWriter, source: Buffer, start: number, end: number): void {
  out.reserve(end - start + '""'.length);
  const words = viewFor(source, end - start);
  const wordsEnd = Math.min(end, (source.length | 0) - 7);
  let { view } = out;
  view.setUint8(out.length, QUOTE);
  // How far each byte lands from where it was.
  let shift = (out.length + 1 - start) | 0;
  for (let from = start; from < end; from++) {
    if (words && (from = copyUnmarked(view, shift, words, from, wordsEnd, FLIP, FLOOR)) >= end) break;
    const byte = source[from]!;
    if (byte >= SPACE && byte !== QUOTE && byte !== BACKSLASH) view.setUint8(from + shift, byte);
    else {
      out.length = from + shift;
      out.reserve(LONGEST_ESCAPE + end - from);
      view = out.view;
      shift = (escape(view, from + shift, byte) - from - 1) | 0;
    }
  }
  view.setUint8(end + shift, QUOTE);
  out.length = end + shift + 1;
}

function escape(view: DataView, at: number, byte: number): number {
  const letter = SHORT_ESCAPES[byte]!;
  if (letter === 0) return putUnicodeEscape(view, at, byte);
  view.setUint16(at, (BACKSLASH << 8) | letter);
  return at + 2;
}

/** Returns where it ends. */
export function putUnicodeEscape(view: DataView, at: number, unit: number): number {
  view.setUint16(at, UNICODE_ESCAPE);
  for (let digit = 0; digit < 4; digit++) view.setUint8(at + 2 + digit, HEX[(unit >> (12 - 4 * digit)) & 15]!);
  return at + LONGEST_ESCAPE;
}

/** The slow and easy way, for text that is a string already. */
export function writeText(out: ByteWriter, text: string): void {
  const bytes = Buffer.from(text);
  writeString(out, bytes, 0, bytes.length);
}
