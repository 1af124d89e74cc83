import { ArrayScanner } from './array-scanner.ts';
import { BACKSLASH, CLOSE_BRACE, OPEN_BRACE, QUOTE } from './ascii.ts';
import { ByteWriter } from './byte-writer.ts';

export { MAX_DIMENSIONS } from './array-scanner.ts';

export type Nested<Element> = (Element | null | Nested<Element>)[];

export interface ArrayValue<Element = string> {
  readonly values: Nested<Element>;
  /** One for each dimension, and only if some dimension does not start at 1. */
  readonly lowerBounds?: readonly number[] | undefined;
}

/** Makes a value of a cell that is not NULL. */
export type CellReader<Value> = (source: Buffer, start: number, end: number) => Value;

const NULL_WORD = Buffer.from('null').readInt32LE();
const LOWER_CASE = 0x20202020;
const NEEDS_QUOTES = new Uint8Array(256);
for (const byte of Buffer.from('"\\{} \t\n\r\v\f')) NEEDS_QUOTES[byte] = 1;

/** Reads arrays as PostgreSQL prints them. */
export function arrayParser<Element>(delimiter: string, read: CellReader<Element>): CellReader<ArrayValue<Element>> {
  const array = new ArrayScanner(delimiter);
  const list = (): Nested<Element> => {
    const values: Nested<Element> = [];
    while (array.next()) {
      values.push(array.enter() ? list() : array.element() ? read(array.bytes, array.start, array.end) : null);
    }
    return values;
  };
  return (source, start, end) => ({ lowerBounds: array.open(source, start, end), values: list() });
}

/** The slow and easy way. `convert` gets each element that is not NULL, unquoted. */
export function parseArray<Element>(
  literal: string,
  delimiter: string,
  convert: (text: string) => Element,
): ArrayValue<Element> {
  const bytes = Buffer.from(literal);
  const parse = arrayParser(delimiter, (source, start, end) => convert(source.toString('utf8', start, end)));
  return parse(bytes, 0, bytes.length);
}

/** Makes an array's element of what was written since `start`, by quoting it if PostgreSQL would. */
export function quoteElement(out: ByteWriter, start: number, delimiter: number): void {
  const end = out.length;
  let { bytes } = out;
  let isPlain = end > start && (end - start !== 4 || (out.view.getInt32(start, true) | LOWER_CASE) !== NULL_WORD);
  let added = 2;
  for (let at = start; at < end; at++) {
    const byte = bytes[at]!;
    if (NEEDS_QUOTES[byte] === 0 && byte !== delimiter) continue;
    isPlain = false;
    if (byte === QUOTE || byte === BACKSLASH) added++;
  }
  if (isPlain) return;
  out.reserve(added);
  ({ bytes } = out);
  let to = (out.length += added);
  bytes[--to] = QUOTE;
  for (let at = end - 1; at >= start; at--) {
    const byte = (bytes[--to] = bytes[at]!);
    if (byte === QUOTE || byte === BACKSLASH) bytes[--to] = BACKSLASH;
  }
  bytes[start] = QUOTE;
}

/** The text that PostgreSQL would print for these elements. */
export function printArray({ values, lowerBounds }: ArrayValue, delimiter: string): string {
  const out = new ByteWriter(64);
  const print = (value: Nested<string>[number], index: number): void => {
    if (index > 0) out.ascii(delimiter);
    const start = out.length;
    if (value === null) out.ascii('NULL');
    else if (typeof value === 'string') {
      out.text(value);
      quoteElement(out, start, delimiter.charCodeAt(0));
    } else {
      out.byte(OPEN_BRACE);
      value.forEach(print);
      out.byte(CLOSE_BRACE);
    }
  };
  let level: unknown = values;
  for (const low of lowerBounds ?? []) {
    if (!Array.isArray(level)) break;
    out.ascii(`[${low}:${low + level.length - 1}]`);
    level = level[0];
  }
  if (out.length > 0) out.ascii('=');
  print(values, 0);
  return out.contents().toString();
}
