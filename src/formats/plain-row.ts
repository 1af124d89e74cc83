import type { Row } from '../change/row.ts';
import type { ColumnType, Table } from '../change/table.ts';
import { parseArray } from './array-literal.ts';
import { toIso } from './iso-date.ts';

/** A value that JavaScript holds exactly. */
export type PlainValue = null | boolean | number | bigint | string | Buffer | PlainArray;

/** `lowerBounds` is there only if some dimension does not start at 1. */
export type PlainArray = PlainValue[] & { lowerBounds?: readonly number[] };

/** A row as an object. A cell that was not sent has no property. */
export function plainRow(table: Table, row: Row): Record<string, PlainValue> {
  const object: Record<string, PlainValue> = {};
  table.columns.forEach(({ name, type }, column) => {
    const text = row.text(column);
    if (text === undefined) return;
    const value = text === null ? null : plainValue(type, text);
    // Assigning to this name would set the prototype instead.
    if (name === '__proto__') Object.defineProperty(object, name, { value, enumerable: true, writable: true });
    else object[name] = value;
  });
  return object;
}

export function plainValue(type: ColumnType, text: string): PlainValue {
  switch (type.kind) {
    case 'boolean':
      return text === 't';
    case 'integer':
      return type.bits === 64 ? BigInt(text) : Number(text);
    case 'float':
      return Number(text);
    case 'bytes':
      return Buffer.from(text.slice(2), 'hex');
    case 'date':
    case 'timestamp':
    case 'timestamptz':
      return toIso(text);
    case 'array': {
      const element = elementType(type);
      const { values, lowerBounds } = parseArray(text, type.delimiter, (cell) => plainValue(element, cell));
      return lowerBounds ? Object.assign(values, { lowerBounds }) : values;
    }
    default:
      return text;
  }
}

/** Arrays inside an array (through a domain) stay text, or they could not be told from a second dimension. */
export function elementType({ element }: ColumnType & { kind: 'array' }): ColumnType {
  return element.kind === 'array' ? { kind: 'text' } : element;
}
