import type { ColumnType } from '../../change/table.ts';
import { MAX_DIMENSIONS, parseArray, printArray, quoteElement } from '../array-literal.ts';
import * as ascii from '../ascii.ts';
import { ByteWriter } from '../byte-writer.ts';
import { DATE_LENGTH, fromIso } from '../iso-date.ts';
import { elementType } from '../plain-row.ts';
import type { JsonScanner } from './scanner.ts';

const { CLOSE_BRACE, LOWER_F, LOWER_T, OPEN_BRACE, OPEN_BRACKET, QUOTE, SPACE, UPPER_T, UPPER_Z, isDigit } = ascii;

/** Passes a value that is not null, and writes the cell's canonical form. */
export type ValueReader = (json: JsonScanner, out: ByteWriter) => void;

const TRUE_BYTES = Buffer.from('true');
const FALSE_BYTES = Buffer.from('false');
const FLOAT = /^(?:NaN|-?(?:Infinity|\d+(?:\.\d+)?(?:[eE][+-]?\d+)?))$/;

/** The inverse of `plainWriter`. */
export function plainReader(type: ColumnType): ValueReader {
  switch (type.kind) {
    case 'boolean':
      return readBoolean;
    case 'integer':
      return readInteger;
    case 'float':
      return readFloat;
    case 'bytes':
      return readBase64;
    case 'date':
    case 'timestamp':
    case 'timestamptz':
      return readIso;
    case 'array':
      return arrayReader(type.delimiter, plainReader(elementType(type)));
    default:
      return readString;
  }
}

export const readString: ValueReader = (json, out) => json.copyString(out);

const readBoolean: ValueReader = (json, out) => {
  json.peek();
  out.byte(json.acceptBytes(TRUE_BYTES) ? LOWER_T : json.acceptBytes(FALSE_BYTES) ? LOWER_F : json.fail('a boolean'));
};

const readInteger: ValueReader = (json, out) => json.copyInteger(out);

const readFloat: ValueReader = (json, out) => {
  const text = json.scalar();
  out.ascii(FLOAT.test(text) ? text : json.fail('a number'));
};

const readBase64: ValueReader = (json, out) => {
  out.text(`\\x${Buffer.from(json.string(), 'base64').toString('hex')}`);
};

const readIso: ValueReader = (json, out) => {
  if (json.peek() !== QUOTE || !isDigit(json.bytes[json.at + 1])) return out.text(fromIso(json.string()));
  const separator = out.length + DATE_LENGTH;
  json.copyString(out);
  if (separator < out.length && out.bytes[separator] === UPPER_T) out.bytes[separator] = SPACE;
  if (out.bytes[out.length - 1] !== UPPER_Z) return;
  out.length--;
  out.ascii('+00');
};

export function arrayReader(delimiter: string, readElement: ValueReader): ValueReader {
  const separator = delimiter.charCodeAt(0);
  const readList = (json: JsonScanner, out: ByteWriter, depth: number): void => {
    if (depth > MAX_DIMENSIONS) json.fail(`at most ${MAX_DIMENSIONS} dimensions`);
    out.byte(OPEN_BRACE);
    const first = out.length;
    json.items(() => {
      if (out.length > first) out.byte(separator);
      if (json.acceptNull()) return out.ascii('NULL');
      if (json.peek() === OPEN_BRACKET) return readList(json, out, depth + 1);
      const start = out.length;
      readElement(json, out);
      quoteElement(out, start, separator);
    });
    out.byte(CLOSE_BRACE);
  };
  return (json, out) => {
    if (json.peek() !== OPEN_BRACE) return readList(json, out, 1);
    const list = new ByteWriter(64);
    let lowerBounds: number[] | undefined;
    json.members((name) => {
      if (name === 'values' && list.length === 0) readList(json, list, 1);
      else if (name === 'lower_bounds') lowerBounds = json.items(() => Number(json.scalar()) | 0);
      else json.fail('an array');
    });
    if (list.length === 0) json.fail('an array');
    const { values } = parseArray(list.contents().toString(), delimiter, String);
    out.text(printArray({ values, lowerBounds }, delimiter));
  };
}
