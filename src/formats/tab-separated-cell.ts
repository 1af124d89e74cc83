import type { ByteWriter } from './byte-writer.ts';
import { BACKSLASH } from './ascii.ts';

/** Above the carriage return, only the backslash needs an escape. */
const FIRST_PLAIN = 0x0e;
const ESCAPES: Readonly<Record<number, string>> = { 0: '\\x00', 9: '\\t', 10: '\\n', 13: '\\r', [BACKSLASH]: '\\\\' };

/** Writes a value as both PostgreSQL's COPY and ClickHouse's TabSeparated format read it. */
export function writeCell(out: ByteWriter, source: Buffer, start: number, end: number): void {
  out.reserve(end - start);
  let { bytes, length: at } = out;
  for (let from = start; from < end; from++) {
    const byte = source[from]!;
    if (byte >= FIRST_PLAIN && byte !== BACKSLASH) {
      bytes[at++] = byte;
      continue;
    }
    out.length = at;
    out.ascii(ESCAPES[byte] ?? String.fromCharCode(byte));
    out.reserve(end - from);
    ({ bytes, length: at } = out);
  }
  out.length = at;
}
