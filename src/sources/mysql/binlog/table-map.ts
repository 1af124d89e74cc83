import { decimalSize } from '../values/numbers.ts';
import { bodyOf, type Event } from './event.ts';
import { Input, malformed } from './input.ts';

/** The binlog's numbers for column types. */
export const Type = {
  tiny: 1,
  short: 2,
  long: 3,
  float: 4,
  double: 5,
  longlong: 8,
  int24: 9,
  date: 10,
  year: 13,
  varchar: 15,
  bit: 16,
  timestamp: 17,
  datetime: 18,
  time: 19,
  compressedBlob: 140,
  compressedVarchar: 141,
  vector: 242,
  json: 245,
  decimal: 246,
  enum: 247,
  set: 248,
  blob: 252,
  char: 254,
  geometry: 255,
} as const;

/** How a column's values are stored: in `size` bytes, or after a length of `prefix` bytes. If neither, we cannot tell. */
export interface Storage {
  readonly type: number;
  readonly size: number;
  readonly prefix: number;
  /** The most bytes of a string, the bits of a BIT, or the digits of a DECIMAL. */
  readonly length: number;
  /** The digits after the point. */
  readonly scale: number;
}

export interface LoggedColumn extends Storage {
  readonly nullable: boolean;
  // The rest is there only with binlog_row_metadata=FULL.
  name?: string;
  unsigned?: boolean;
  collation?: number;
  labels?: Buffer[];
  geometry?: number;
}

export interface TableMap {
  readonly schema: string;
  readonly name: string;
  readonly columns: readonly LoggedColumn[];
  readonly key: readonly number[];
}

const FIXED_SIZES: Readonly<Record<number, number>> = {
  [Type.tiny]: 1,
  [Type.short]: 2,
  [Type.int24]: 3,
  [Type.long]: 4,
  [Type.longlong]: 8,
  [Type.date]: 3,
  [Type.year]: 1,
};
const CLOCK_SIZES: Readonly<Record<number, number>> = { [Type.time]: 3, [Type.timestamp]: 4, [Type.datetime]: 5 };
const NUMBERS = [
  Type.tiny,
  Type.short,
  Type.int24,
  Type.long,
  Type.longlong,
  Type.float,
  Type.double,
  Type.decimal,
  Type.year,
];
const STRINGS = [Type.char, Type.varchar, Type.blob, Type.compressedVarchar, Type.compressedBlob, Type.vector];
const MAX_COLUMNS = 4096;

/** The optional fields that follow the columns. */
const Field = {
  signedness: 1,
  defaultCollation: 2,
  collations: 3,
  names: 4,
  setLabels: 5,
  enumLabels: 6,
  geometries: 7,
  key: 8,
  keyWithPrefixes: 9,
  defaultLabelCollation: 10,
  labelCollations: 11,
} as const;

export function tableIdOf(event: Event): number {
  return bodyOf(event).uint(6);
}

export function readTableMap(event: Event, dialect: string): TableMap {
  const body = bodyOf(event);
  body.skip(8); // The table's id, and flags.
  const name = (): string =>
    body
      .slice(body.byte() + 1)
      .subarray(0, -1)
      .toString();
  const table = { schema: name(), name: name() };
  const types = body.slice(body.packed());
  if (types.length === 0 || types.length > MAX_COLUMNS) throw malformed('a table map');
  const details = new Input(body.slice(body.packed()));
  const nullable = body.slice((types.length + 7) >> 3);
  const columns = Array.from(types, (type, index): LoggedColumn => {
    return { ...readStorage(type, details), nullable: ((nullable[index >> 3]! >> (index & 7)) & 1) === 1 };
  });

  const among = (...wanted: number[]): LoggedColumn[] => columns.filter(({ type }) => wanted.includes(type));
  const strings = among(...STRINGS, ...(dialect === 'mariadb' ? [Type.geometry] : []));
  let key: number[] = [];
  while (!body.isDone) {
    const id = body.byte();
    const field = new Input(body.slice(body.packed()));
    const text = (): Buffer => field.slice(field.packed());
    const collated = id < Field.defaultLabelCollation ? strings : among(Type.enum, Type.set);
    switch (id) {
      case Field.signedness:
        among(...NUMBERS).forEach(
          (column, index) => (column.unsigned = !!(field.bytes[index >> 3]! & (0x80 >> (index & 7)))),
        );
        break;
      case Field.defaultCollation:
      case Field.defaultLabelCollation: {
        const usual = field.packed();
        const others = new Map(field.all(() => [field.packed(), field.packed()]));
        collated.forEach((column, index) => (column.collation = others.get(index) ?? usual));
        break;
      }
      case Field.collations:
      case Field.labelCollations:
        for (const column of collated) column.collation = field.packed();
        break;
      case Field.names:
        for (const column of columns) column.name = text().toString();
        break;
      case Field.setLabels:
      case Field.enumLabels:
        for (const column of among(id === Field.setLabels ? Type.set : Type.enum)) {
          column.labels = [];
          for (let left = field.packed(); left > 0; left--) column.labels.push(Buffer.from(text()));
        }
        break;
      case Field.geometries:
        for (const column of among(Type.geometry)) column.geometry = field.packed();
        break;
      case Field.key:
      case Field.keyWithPrefixes:
        key = field.all(() => field.packed()).filter((_, index) => id === Field.key || index % 2 === 0);
        if (key.some((index) => index >= columns.length)) throw malformed('a table map');
    }
  }
  return { ...table, columns, key };
}

function readStorage(type: number, details: Input): Storage {
  const storage = (facts: Partial<Storage>): Storage => ({ type, size: 0, prefix: 0, length: 0, scale: 0, ...facts });
  const string = (length: number): Storage => storage({ length, prefix: length > 255 ? 2 : 1 });
  const upTo = (limit: number): number => {
    const value = details.byte();
    if (value > limit) throw malformed('a table map');
    return value;
  };
  switch (type) {
    case Type.float:
    case Type.double:
      return storage({ size: upTo(8) });
    case Type.time:
    case Type.timestamp:
    case Type.datetime: {
      const scale = upTo(6);
      return storage({ scale, size: CLOCK_SIZES[type]! + ((scale + 1) >> 1) });
    }
    case Type.decimal: {
      const length = upTo(65);
      const scale = upTo(length);
      return storage({ length, scale, size: decimalSize(length, scale) });
    }
    case Type.bit: {
      const length = upTo(7) + 8 * upTo(8);
      return storage({ length, size: (length + 7) >> 3 });
    }
    case Type.varchar:
    case Type.compressedVarchar:
      return string(details.uint(2));
    case Type.blob:
    case Type.compressedBlob:
    case Type.json:
    case Type.geometry:
    case Type.vector:
      return storage({ prefix: upTo(4) });
    case Type.char: {
      // The real type, in which two bits stand, inverted, for the top of the length.
      const realType = details.byte();
      if (realType === Type.enum || realType === Type.set) return storage({ type: realType, size: upTo(8) });
      return string(((~realType & 0x30) << 4) | details.byte());
    }
    default:
      return storage({ size: FIXED_SIZES[type] ?? 0 });
  }
}
