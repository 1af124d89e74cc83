import { viewFor } from '../change/data-view.ts';
import { BACKSLASH } from './ascii.ts';
import type { ByteWriter } from './byte-writer.ts';
import { copyUnmarked } from './word-scan.ts';

/** Above the carriage return, only the backslash needs an escape. */
const FIRST_PLAIN = 0x0e;
const FLOOR = 0x0e0e0e0e;
const ESCAPES: Readonly<Record<number, string>> = { 0: '\\x00', 9: '\\t', 10: '\\n', 13: '\\r', [BACKSLASH]: '\\\\' };

/** Writes a value as both PostgreSQL's COPY and ClickHouse's TabSeparated format read it. */
export function writeCell(out: ByteWriter, source: Buffer, start: number, end: number): void {
  const words = viewFor(source, end - start);
  const wordsEnd = Math.min(end, (source.length | 0) - 7);
  for (let from = start; from < end; from++) {
    if (words) {
      out.reserve(end - from);
      const shift = out.length - from;
      from = Math.min(end, copyUnmarked(out.view, shift, words, from, wordsEnd, 0, FLOOR));
      out.length = from + shift;
      if (from === end) return;
    }
    const byte = source[from]!;
    if (byte >= FIRST_PLAIN && byte !== BACKSLASH) out.byte(byte);
    else out.ascii(ESCAPES[byte] ?? String.fromCharCode(byte));
  }
}
