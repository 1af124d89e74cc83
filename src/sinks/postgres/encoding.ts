import type { Row } from '../../change/row.ts';

const TEXT_OID = 25;
const ARRAY_HEADER = 20;
/** Below this, a loop is quicker than a call to `copy`. */
const SHORT = 64;

const [TAB, NEWLINE, BACKSLASH, LETTER_N] = Buffer.from('\t\n\\N') as unknown as [number, number, number, number];
/** For each byte that COPY's text format escapes, the letter after the backslash. */
const ESCAPES = new Uint8Array(256);
for (const [byte, letter] of ['\tt', '\nn', '\rr', '\\\\']) ESCAPES[byte!.charCodeAt(0)] = letter!.charCodeAt(0);

/** One column of the rows, as a `text[]` in the binary format, which needs no escapes. An unsent cell is NULL. */
export function columnArray(rows: readonly Row[], column: number): Buffer {
  let size = ARRAY_HEADER;
  for (const row of rows) size += 4 + row.end(column) - row.start(column);
  const out = Buffer.allocUnsafe(size);
  let at = 0;
  // Dimensions, whether there may be NULLs, the element type, the length and the lower bound.
  for (const field of [1, 1, TEXT_OID, rows.length, 1]) at = out.writeInt32BE(field, at);
  for (const row of rows) {
    const { bytes } = row;
    const start = row.start(column);
    const end = row.end(column);
    at = out.writeInt32BE(start < 0 ? -1 : end - start, at);
    if (end - start > SHORT) at += bytes.copy(out, at, start, end);
    else for (let from = start; from < end; from++) out[at++] = bytes[from]!;
  }
  return out;
}

/** The rows in COPY's text format. An unsent cell is NULL. */
export function copyText(rows: readonly Row[]): Buffer {
  let size = 0;
  for (const row of rows) size += 2 * row.size() + 3 * row.width + 1;
  const out = Buffer.allocUnsafe(size);
  let at = 0;
  for (const row of rows) {
    const { bytes, width } = row;
    for (let column = 0; column < width; column++) {
      if (column > 0) out[at++] = TAB;
      const start = row.start(column);
      if (start < 0) {
        out[at++] = BACKSLASH;
        out[at++] = LETTER_N;
      }
      for (let from = start, end = row.end(column); from < end; from++) {
        const byte = bytes[from]!;
        const escape = ESCAPES[byte]!;
        if (escape !== 0) out[at++] = BACKSLASH;
        out[at++] = escape || byte;
      }
    }
    out[at++] = NEWLINE;
  }
  return out.subarray(0, at);
}
