import { NULL, type Row } from '../change/row.ts';
import type { ColumnType, Table } from '../change/table.ts';
import { arrayParser, type CellReader } from './array-literal.ts';
import { LOWER_T, UPPER_T, UPPER_Z } from './ascii.ts';
import { DATE_LENGTH, isCommonDate, toIso } from './iso-date.ts';
import { readFloat, readUnscaled } from './read-number.ts';

/** A value that JavaScript holds exactly. */
export type PlainValue = null | boolean | number | bigint | string | Buffer | PlainArray;

/** `lowerBounds` is there only if some dimension does not start at 1. */
export type PlainArray = PlainValue[] & { lowerBounds?: readonly number[] };

type PlainRow = Record<string, PlainValue>;

const timestamp = Buffer.alloc('YYYY-MM-DD HH:MM:SS.ffffff+00'.length);
const readers = new WeakMap<Table, (row: Row) => PlainRow>();

/** A row as an object. A cell that was not sent has no property. */
export function plainRow(table: Table, row: Row): PlainRow {
  let read = readers.get(table);
  if (!read) readers.set(table, (read = rowReader(table)));
  return read(row);
}

function rowReader({ columns }: Table): (row: Row) => PlainRow {
  const fields = columns.map(({ name, type }, column) => ({ name, column, read: valueReader(type) }));
  // To copy an object is quicker than to grow one, and leaves `__proto__` a property like any other.
  const nulls = (some: typeof fields): PlainRow => Object.fromEntries(some.map(({ name }) => [name, null]));
  const whole = nulls(fields);
  return (row) => {
    const object = row.isWhole() ? { ...whole } : nulls(fields.filter(({ column }) => row.start(column) >= NULL));
    for (const { name, column, read } of fields) {
      const start = row.start(column);
      if (start >= 0) object[name] = read(row.bytes, start, row.end(column));
    }
    return object;
  };
}

const readText: CellReader<string> = (source, start, end) => source.toString('utf8', start, end);

function valueReader(type: ColumnType): CellReader<PlainValue> {
  switch (type.kind) {
    case 'boolean':
      return (source, start) => source[start] === LOWER_T;
    case 'integer':
      return type.bits === 64 ? (source, start, end) => BigInt(readUnscaled(source, start, end)) : readUnscaled;
    case 'float':
      return readFloat;
    case 'bytes':
      return (source, start, end) => Buffer.from(source.toString('latin1', start + '\\x'.length, end), 'hex');
    case 'date':
    case 'timestamp':
    case 'timestamptz':
      return isoReader(type.kind === 'timestamptz');
    case 'array': {
      const parse = arrayParser(type.delimiter, valueReader(elementType(type)));
      return (source, start, end) => {
        const { values, lowerBounds } = parse(source, start, end);
        return lowerBounds ? Object.assign(values, { lowerBounds }) : values;
      };
    }
    default:
      return readText;
  }
}

function isoReader(hasZone: boolean): CellReader<string> {
  return (source, start, end) => {
    if (!isCommonDate(source, start, end)) return toIso(readText(source, start, end));
    const length = end - start - (hasZone ? '00'.length : 0);
    for (let at = 0; at < length; at++) timestamp[at] = source[start + at]!;
    timestamp[DATE_LENGTH] = UPPER_T;
    if (hasZone) timestamp[length - 1] = UPPER_Z;
    return timestamp.toString('latin1', 0, length);
  };
}

/** Arrays inside an array (through a domain) stay text, or they could not be told from a second dimension. */
export function elementType({ element }: ColumnType & { kind: 'array' }): ColumnType {
  return element.kind === 'array' ? { kind: 'text' } : element;
}
