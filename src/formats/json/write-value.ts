import type { ColumnType } from '../../change/table.ts';
import { parseArray, type Nested } from '../array-literal.ts';
import * as ascii from '../ascii.ts';
import { ByteWriter, Literal } from '../byte-writer.ts';
import { toIso } from '../iso-date.ts';
import { elementType } from '../plain-row.ts';
import { writeHexAsBase64 } from './write-base64.ts';
import { writeString, writeText } from './write-string.ts';

const { CLOSE_BRACE, CLOSE_BRACKET, COMMA, LOWER_T, MINUS, OPEN_BRACKET, UPPER_T, UPPER_Z, isDigit } = ascii;

/** Writes a cell that is not NULL, given in its canonical form. */
export type ValueWriter = (out: ByteWriter, source: Buffer, start: number, end: number) => void;

export const NULL_TEXT: Literal = new Literal('null');
const TRUE_TEXT = new Literal('true');
const FALSE_TEXT = new Literal('false');
const DATE_LENGTH = 'YYYY-MM-DD'.length;

/** Plain JSON, which loses nothing. */
export function plainWriter(type: ColumnType): ValueWriter {
  switch (type.kind) {
    case 'boolean':
      return writeBoolean;
    case 'integer':
      return writeRaw;
    case 'float':
      return writeFloat;
    case 'bytes':
      return writeBase64;
    case 'date':
    case 'timestamp':
    case 'timestamptz':
      return isoWriter(type.kind);
    case 'array':
      return arrayWriter(type.delimiter, plainWriter(elementType(type)), true);
    default:
      return writeString;
  }
}

export const writeRaw: ValueWriter = (out, source, start, end) => out.copy(source, start, end);

export const writeBoolean: ValueWriter = (out, source, start) => {
  out.literal(source[start] === LOWER_T ? TRUE_TEXT : FALSE_TEXT);
};

const writeFloat: ValueWriter = (out, source, start, end) => {
  if (isDigit(source[end - 1])) out.copy(source, start, end);
  else writeString(out, source, start, end);
};

export const writeBase64: ValueWriter = (out, source, start, end) => {
  writeHexAsBase64(out, source, start + '\\x'.length, end);
};

/** Whether a date or timestamp is finite, with a year of four digits and no ` BC`. */
export function isCommonDate(source: Buffer, start: number, end: number): boolean {
  return end - start >= DATE_LENGTH && source[start + 4] === MINUS && isDigit(source[end - 1]);
}

function isoWriter(kind: 'date' | 'timestamp' | 'timestamptz'): ValueWriter {
  const [hasTime, hasZone] = [kind !== 'date', kind === 'timestamptz'];
  return (out, source, start, end) => {
    if (!isCommonDate(source, start, end)) return writeText(out, toIso(source.toString('utf8', start, end)));
    const first = out.length + 1;
    writeString(out, source, start, hasZone ? end - '00'.length : end);
    if (hasTime) out.bytes[first + DATE_LENGTH] = UPPER_T;
    if (hasZone) out.bytes[out.length - 2] = UPPER_Z;
  };
}

/** With `keepsBounds`, an array that does not start at 1 becomes `{"lower_bounds":[0],"values":[…]}`. */
export function arrayWriter(delimiter: string, writeElement: ValueWriter, keepsBounds: boolean): ValueWriter {
  const element = new ByteWriter(64);
  const writeList = (out: ByteWriter, values: Nested<string>): void => {
    out.byte(OPEN_BRACKET);
    values.forEach((value, index) => {
      if (index > 0) out.byte(COMMA);
      if (value === null) out.literal(NULL_TEXT);
      else if (Array.isArray(value)) writeList(out, value);
      else {
        element.clear();
        element.ascii(value);
        writeElement(out, element.bytes, 0, element.length);
      }
    });
    out.byte(CLOSE_BRACKET);
  };
  return (out, source, start, end) => {
    // A character for each byte, so that nothing is decoded only to be encoded again.
    const { values, lowerBounds } = parseArray(source.toString('latin1', start, end), delimiter, (text) => text);
    if (!lowerBounds || !keepsBounds) return writeList(out, values);
    out.ascii(`{"lower_bounds":[${lowerBounds.join(',')}],"values":`);
    writeList(out, values);
    out.byte(CLOSE_BRACE);
  };
}
