import type { Row } from '../../change/row.ts';
import type { ByteWriter } from '../../formats/byte-writer.ts';
import { writeCell } from '../../formats/tab-separated-cell.ts';

const TEXT_OID = 25;
const ARRAY_HEADER = 20;
/** Below this, a loop is quicker than a call to `copy`. */
const SHORT = 64;

const TAB = 0x09;
const NEWLINE = 0x0a;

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

/** Adds the rows to `out` in COPY's text format, and returns that part of it. An unsent cell is NULL. */
export function copyText(rows: readonly Row[], out: ByteWriter): Buffer {
  const first = out.length;
  for (const row of rows) {
    const { bytes, width } = row;
    for (let column = 0; column < width; column++) {
      const start = row.start(column);
      if (start < 0) out.ascii('\\N');
      else writeCell(out, bytes, start, row.end(column));
      out.byte(column < width - 1 ? TAB : NEWLINE);
    }
  }
  return out.bytes.subarray(first, out.length);
}
