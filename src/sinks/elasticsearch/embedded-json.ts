import { TailraceError } from '../../change/error.ts';
import { qualifiedName, type Column, type Table } from '../../change/table.ts';
import { LOWER_N, OPEN_BRACKET, SPACE } from '../../formats/ascii.ts';
import type { ValueReader } from '../../formats/json/read-value.ts';
import type { ValueWriter } from '../../formats/json/write-value.ts';

// A JSON column goes into its document byte for byte, so that it can be read back exactly. Three things stand in the
// way: a bulk item is one line, the space around a value is lost, and `null` would read as SQL's NULL.
// Valid JSON has raw line ends only between tokens, so they can be spelt in other white space. And to the server, a list
// of one value is the same as that value, so brackets and a mark can protect it.

const SPELLINGS: Record<string, string> = { '\n': '\r\t', '\r': '\r ' };
const MARKED_BRACKET = '[\r\r';
const MARKED_BYTES = Buffer.from(MARKED_BRACKET);

/** A text column is checked first. MariaDB has no other type for what its JSON functions give. */
export function embeddedWriter(table: Table, { name, type }: Column): ValueWriter {
  if (type.kind === 'json') return writeEmbedded;
  return (out, source, start, end) => {
    try {
      JSON.parse(source.toString('utf8', start, end));
    } catch {
      throw new TailraceError('rejected', `${qualifiedName(table)}.${name} has a value that is not JSON.`, {
        remedy: 'Remove the column from "embed_json".',
      });
    }
    writeEmbedded(out, source, start, end);
  };
}

const writeEmbedded: ValueWriter = (out, source, start, end) => {
  const value = source.subarray(start, end);
  const isWrapped = source[start]! <= SPACE || source[end - 1]! <= SPACE || source[start] === LOWER_N;
  if (!isWrapped && !value.includes('\n') && !value.includes('\r')) return out.copy(value);
  const spelt = value.toString().replaceAll(/[\n\r]/g, (lineEnd) => SPELLINGS[lineEnd]!);
  out.text(isWrapped ? `${MARKED_BRACKET}${spelt}]` : spelt);
};

export const readEmbedded: ValueReader = (json, out) => {
  const mayBeWrapped = json.peek() === OPEN_BRACKET;
  const start = json.at;
  json.skip();
  let value = json.bytes.subarray(start, json.at);
  if (mayBeWrapped && value.subarray(0, MARKED_BYTES.length).equals(MARKED_BYTES)) {
    value = value.subarray(MARKED_BYTES.length, -1);
  }
  if (!value.includes('\r')) return out.copy(value);
  out.text(value.toString().replaceAll(/\r[\t ]/g, (spelt) => (spelt === SPELLINGS['\n'] ? '\n' : '\r')));
};
