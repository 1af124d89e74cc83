import { inflateRawSync } from 'node:zlib';
import { COMMA, LOWER_F, LOWER_T } from '../../../formats/ascii.ts';
import type { ColumnDefinition } from '../schema/definition.ts';
import { ADDRESS_TYPES } from '../values/addresses.ts';
import { decodeText, type Charset } from '../values/charsets.ts';
import { writeJson } from '../values/json.ts';
import { decimalWriter, floatWriter, integerWriter, writeBits } from '../values/numbers.ts';
import type { CellWriter } from '../values/slab.ts';
import { writeBytes } from '../values/strings.ts';
import { writeDate, writeDatetime, writeTime, writeTimestamp, writeYear } from '../values/times.ts';
import { inflate } from './event.ts';
import { Input, malformed } from './input.ts';
import { Type, type LoggedColumn } from './table-map.ts';

const INTEGERS: Readonly<Record<number, string>> = {
  [Type.tiny]: 'tinyint',
  [Type.short]: 'smallint',
  [Type.int24]: 'mediumint',
  [Type.long]: 'int',
  [Type.longlong]: 'bigint',
};
const SIMPLE: Readonly<Record<number, [string, CellWriter]>> = {
  [Type.year]: ['year', writeYear],
  [Type.date]: ['date', writeDate],
  [Type.time]: ['time', writeTime],
  [Type.datetime]: ['datetime', writeDatetime],
  [Type.timestamp]: ['timestamp', writeTimestamp],
  [Type.json]: ['json', writeJson],
  [Type.vector]: ['vector', writeBytes],
};
const GEOMETRIES = [
  ...['geometry', 'point', 'linestring', 'polygon'],
  ...['multipoint', 'multilinestring', 'multipolygon', 'geometrycollection'],
];
const BLOB_SIZES = ['', 'tiny', '', 'medium', 'long'];
const RAW_DEFLATE = 8;

/** What a table map alone says of a column, and how to read its values. */
export interface LoggedType {
  readonly nativeType: string;
  readonly write: CellWriter;
}

export function loggedType(column: LoggedColumn, charset: Charset | undefined, dialect: string): LoggedType {
  const { type, length, scale } = column;
  const sign = column.unsigned && type !== Type.year ? ' unsigned' : '';
  const named = (nativeType: string, write: CellWriter): LoggedType => ({ nativeType: nativeType + sign, write });
  if (INTEGERS[type]) return named(INTEGERS[type], integerWriter(column.size, sign !== ''));
  if (type === Type.float) return named('float', floatWriter(4, dialect));
  if (type === Type.double) return named('double', floatWriter(8, dialect));
  if (SIMPLE[type]) return named(SIMPLE[type][0] + (scale > 0 ? `(${scale})` : ''), SIMPLE[type][1]);
  if (type === Type.decimal) return named(`decimal(${length},${scale})`, decimalWriter(length, scale));
  if (type === Type.geometry) return named(GEOMETRIES[column.geometry ?? 0] ?? 'geometry', writeBytes);
  if (type === Type.bit) {
    return named(
      `bit(${length})`,
      length > 1 ? writeBits : (out, bytes, at) => out.byte(bytes[at] ? LOWER_T : LOWER_F),
    );
  }
  if (!charset) throw malformed('a table map');
  if (type !== Type.enum && type !== Type.set) return stringType(column, charset);

  const labels = (column.labels ?? []).map((label) => decodeText(charset, label));
  const list = labels.map(quoteLabel).join(',');
  const texts = labels.map((label) => Buffer.from(label));
  return type === Type.enum ? named(`enum(${list})`, enumWriter(texts)) : named(`set(${list})`, setWriter(texts));
}

/** The catalog knows MariaDB's types that the log shows as BINARY. */
export function cellWriter(logged: LoggedType, { nativeType }: ColumnDefinition): CellWriter {
  return ADDRESS_TYPES[nativeType]?.write ?? logged.write;
}

function stringType({ type, length, prefix }: LoggedColumn, charset: Charset): LoggedType {
  const isBinary = charset.name === 'binary';
  const write = isBinary ? writeBytes : charset.write;
  const blob = BLOB_SIZES[prefix] + (isBinary ? 'blob' : 'text');
  const sized = (bytes: number): string => `${isBinary ? 'binary' : 'char'}(${Math.floor(bytes / charset.width)})`;
  if (type === Type.blob) return { nativeType: blob, write };
  if (type === Type.varchar) return { nativeType: `var${sized(length)}`, write };
  if (type === Type.compressedBlob) return { nativeType: blob, write: inflating(write) };
  if (type === Type.compressedVarchar) return { nativeType: `var${sized(length - 1)}`, write: inflating(write) };
  if (!isBinary) return { nativeType: sized(length), write };
  return {
    nativeType: sized(length),
    // The log drops trailing zero bytes.
    write(out, bytes, start, end) {
      writeBytes(out, bytes, start, end);
      for (let missing = length - (end - start); missing > 0; missing--) out.ascii('00');
    },
  };
}

/** A value of MariaDB's COMPRESSED columns starts with a zero if it is stored as it is. */
function inflating(write: CellWriter): CellWriter {
  return (out, bytes, start, end) => {
    if (start === end || bytes[start] === 0) return write(out, bytes, Math.min(start + 1, end), end);
    const plain = inflate(new Input(bytes, start, end), bytes[start]! & RAW_DEFLATE ? inflateRawSync : undefined);
    write(out, plain, 0, plain.length);
  };
}

/** Zero is the empty text that a lax server stores for a wrong label. */
function enumWriter(labels: readonly Buffer[]): CellWriter {
  return (out, bytes, start, end) => {
    const index = bytes.readUIntLE(start, end - start);
    if (index > labels.length) throw malformed('an ENUM value');
    if (index > 0) out.copy(labels[index - 1]!);
  };
}

function setWriter(labels: readonly Buffer[]): CellWriter {
  return (out, bytes, start) => {
    const first = out.length;
    for (let bit = 0; bit < labels.length; bit++) {
      if (!((bytes[start + (bit >> 3)]! >> (bit & 7)) & 1)) continue;
      if (out.length > first) out.byte(COMMA);
      out.copy(labels[bit]!);
    }
  };
}

/** As the catalog does. */
function quoteLabel(label: string): string {
  const escapes: Record<string, string> = { "'": "''", '\\': '\\\\', '\n': '\\n', '\r': '\\r', '\0': '\\0' };
  return `'${label.replace(/['\\\n\r\0]/g, (character) => escapes[character]!)}'`;
}
