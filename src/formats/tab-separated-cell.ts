import { hasView, viewOf } from '../change/data-view.ts';
import { BACKSLASH } from './ascii.ts';
import type { ByteWriter } from './byte-writer.ts';

/** Above the carriage return, only the backslash needs an escape. */
const FIRST_PLAIN = 0x0e;
const ESCAPES: Readonly<Record<number, string>> = { 0: '\\x00', 9: '\\t', 10: '\\n', 13: '\\r', [BACKSLASH]: '\\\\' };
/** A shorter value is not worth a view of its own. */
const WORDS_FROM = 16;

/** Writes a value as both PostgreSQL's COPY and ClickHouse's TabSeparated format read it. */
export function writeCell(out: ByteWriter, source: Buffer, start: number, end: number): void {
  const byWords = hasView(source) || end - start >= WORDS_FROM;
  for (let from = start; from < end; from++) {
    if (byWords && (from = copyPlain(out, source, from, end)) === end) return;
    const byte = source[from]!;
    if (byte >= FIRST_PLAIN && byte !== BACKSLASH) out.byte(byte);
    else out.ascii(ESCAPES[byte] ?? String.fromCharCode(byte));
  }
}

/** Copies four bytes at a time, up to one that may need an escape or the buffer's last few. Returns where it stopped. */
function copyPlain(out: ByteWriter, source: Buffer, start: number, end: number): number {
  out.reserve(end - start);
  const words = viewOf(source);
  const { view } = out;
  const shift = out.length - start;
  const limit = Math.min(end, source.length - 3);
  let from = start;
  for (; from < limit; from += 4) {
    const word = words.getInt32(from, true);
    view.setInt32(from + shift, word, true);
    // A borrow shows the first byte that is below the plain ones, or a backslash.
    const suspects = ((word - 0x0e0e0e0e) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & ~word & 0x80808080;
    if (suspects === 0) continue;
    from += 3 - (Math.clz32(suspects & (~suspects + 1)) >> 3);
    break;
  }
  if (from > end) from = end;
  out.length = from + shift;
  return from;
}
