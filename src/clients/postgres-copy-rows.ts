import type pg from 'pg';
import { to } from 'pg-copy-streams';
import { NULL, Row } from '../change/row.ts';

const [TAB, NEWLINE, BACKSLASH, LETTER_N] = Buffer.from('\t\n\\N');
const UNESCAPED = Uint8Array.from({ length: 256 }, (_, byte) => byte);
for (const [letter, byte] of ['b\b', 'f\f', 'n\n', 'r\r', 't\t', 'v\v'])
  UNESCAPED[letter!.charCodeAt(0)] = byte!.charCodeAt(0);

/** The rows of a query with `width` columns, as they arrive. */
export async function* copyRows(client: pg.Client, query: string, width: number): AsyncIterable<Row[]> {
  let unfinished: Buffer[] = [];
  for await (const chunk of client.query(to(`COPY (${query}) TO STDOUT`)) as AsyncIterable<Buffer>) {
    const end = chunk.lastIndexOf(NEWLINE!) + 1;
    if (end > 0) {
      yield parse(Buffer.concat([...unfinished, chunk.subarray(0, end)]), width);
      unfinished = [];
    }
    unfinished.push(chunk.subarray(end));
  }
}

/** Removes the escapes in place. */
function parse(bytes: Buffer, width: number): Row[] {
  const rows: Row[] = [];
  for (let at = 0; at < bytes.length;) {
    const row = new Row(bytes, width);
    for (let column = 0; column < width; column++) {
      if (bytes[at] === BACKSLASH && bytes[at + 1] === LETTER_N) {
        row.set(column, NULL);
        at += 3;
        continue;
      }
      const start = at;
      let end = at;
      for (let byte = bytes[at++]!; byte !== TAB && byte !== NEWLINE; byte = bytes[at++]!) {
        bytes[end++] = byte === BACKSLASH ? UNESCAPED[bytes[at++]!]! : byte;
      }
      row.set(column, start, end);
    }
    rows.push(row);
  }
  return rows;
}
