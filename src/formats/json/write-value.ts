import type { ColumnType } from '../../change/table.ts';
import { ArrayScanner } from '../array-scanner.ts';
import * as ascii from '../ascii.ts';
import { Literal, type ByteWriter } from '../byte-writer.ts';
import { DATE_LENGTH, isCommonDate, toIso } from '../iso-date.ts';
import { elementType } from '../plain-row.ts';
import { writeHexAsBase64 } from './write-base64.ts';
import { writeString, writeText } from './write-string.ts';

const { CLOSE_BRACE, CLOSE_BRACKET, COMMA, LOWER_T, OPEN_BRACKET, UPPER_T, UPPER_Z, isDigit } = ascii;

/** Writes a cell that is not NULL, given in its canonical form. */
export type ValueWriter = (out: ByteWriter, source: Buffer, start: number, end: number) => void;

export const NULL_TEXT: Literal = new Literal('null');
const TRUE_TEXT = new Literal('true');
const FALSE_TEXT = new Literal('false');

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
  const array = new ArrayScanner(delimiter);
  const writeList = (out: ByteWriter): void => {
    out.byte(OPEN_BRACKET);
    for (let isFirst = true; array.next(); isFirst = false) {
      if (!isFirst) out.byte(COMMA);
      if (array.enter()) writeList(out);
      else if (array.element()) writeElement(out, array.bytes, array.start, array.end);
      else out.literal(NULL_TEXT);
    }
    out.byte(CLOSE_BRACKET);
  };
  return (out, source, start, end) => {
    const lowerBounds = array.open(source, start, end);
    if (!lowerBounds || !keepsBounds) return writeList(out);
    out.ascii(`{"lower_bounds":[${lowerBounds.join(',')}],"values":`);
    writeList(out);
    out.byte(CLOSE_BRACE);
  };
}
