import { TailraceError } from '../change/error.ts';
import { NULL, Row } from '../change/row.ts';

const TAB = 0x09;
const NEWLINE = 0x0a;
const BACKSLASH = 0x5c;
const LETTER_N = 0x4e;
const UNESCAPED = Uint8Array.from({ length: 256 }, (_, byte) => byte);
for (const [letter, byte] of Object.entries({ 0: '\0', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' })) {
  UNESCAPED[letter.charCodeAt(0)] = byte.charCodeAt(0);
}

/** Reads what PostgreSQL's COPY and ClickHouse's TabSeparated format print. The rows of one yield share a buffer. */
export async function* tabSeparatedRows(chunks: AsyncIterable<Buffer>, width: number): AsyncIterable<Row[]> {
  let unfinished: Buffer[] = [];
  for await (const chunk of chunks) {
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    if (end > 0) {
      yield parse(Buffer.concat([...unfinished, chunk.subarray(0, end)]), width);
      unfinished = [];
    }
    if (end < chunk.length) unfinished.push(chunk.subarray(end));
  }
  if (unfinished.length > 0) throw brokenOff();
}

/** Removes the escapes in place. */
function parse(bytes: Buffer, width: number): Row[] {
  const rows: Row[] = [];
  for (let at = 0; at < bytes.length;) {
    const row = new Row(bytes, width);
    for (let column = 0; column < width; column++) {
      const start = at;
      const isNull = bytes[at] === BACKSLASH && bytes[at + 1] === LETTER_N;
      let end = at;
      let byte = bytes[at++] ?? NEWLINE;
      for (; byte !== TAB && byte !== NEWLINE; byte = bytes[at++] ?? NEWLINE) {
        bytes[end++] = byte === BACKSLASH ? UNESCAPED[bytes[at++]!]! : byte;
      }
      if ((byte === NEWLINE) !== (column === width - 1)) throw brokenOff();
      if (isNull) row.set(column, NULL);
      else row.set(column, start, end);
    }
    rows.push(row);
  }
  return rows;
}

/** ClickHouse tells of a late failure in the midst of its answer. */
function brokenOff(): TailraceError {
  return new TailraceError('unavailable', 'The server broke off in the middle of a result.');
}
