import { isUtf8 } from 'node:buffer';
import { CLOSE_BRACE, CLOSE_BRACKET, OPEN_BRACE, OPEN_BRACKET } from '../../../formats/ascii.ts';
import { Literal, type ByteWriter } from '../../../formats/byte-writer.ts';
import { writeCanonicalFloat } from '../../../formats/canonical-float.ts';
import { writeString as writeJsonString } from '../../../formats/json/write-string.ts';
import { isAscii } from '../../../formats/word-scan.ts';
import { malformed, uintAt } from '../binlog/input.ts';
import { decimalSize, decimalWriter, integerWriter } from './numbers.ts';

// The type tags of MySQL's binary JSON (sql-common/json_binary.h).
const LARGE_OBJECT = 1;
const LARGE_ARRAY = 3;
const LITERAL = 4;
const INT16 = 5;
const UINT16 = 6;
const UINT32 = 8;
const UINT64 = 10;
const DOUBLE = 11;
const STRING = 12;
const OPAQUE = 15;

// The column types that an opaque value may have.
const OPAQUE_TIMESTAMP = 7;
const OPAQUE_DATE = 10;
const OPAQUE_TIME = 11;
const OPAQUE_DATETIME = 12;
const OPAQUE_DECIMAL = 246;

const SEPARATOR = new Literal(', ');
const AFTER_KEY = new Literal(': ');
const LITERALS = ['null', 'true', 'false'];
const INTEGERS = [2, 2, 4, 4, 8, 8].map((size, index) => ({ size, write: integerWriter(size, index % 2 === 1) }));
/** The server's own limit is 100. */
const MAX_DEPTH = 128;
/** No value prints longer than this for each of its bytes, unless its parts overlap. */
const MAX_GROWTH = 16;

let outputLimit = 0;

/** Prints MySQL's binary JSON exactly as the server does. */
export function writeJson(out: ByteWriter, bytes: Buffer, start: number, end: number): void {
  if (start === end) return out.ascii('null');
  outputLimit = out.length + MAX_GROWTH * (end - start);
  writeValue(out, bytes[start]!, bytes, start + 1, end, 0);
}

function writeValue(out: ByteWriter, type: number, bytes: Buffer, at: number, end: number, depth: number): void {
  if (!(at < end) || depth > MAX_DEPTH || out.length > outputLimit) throw malformed('a JSON value');
  if (type <= LARGE_ARRAY) return writeContainer(out, type, bytes, at, end, depth);
  if (type === LITERAL && bytes[at]! < LITERALS.length) return out.ascii(LITERALS[bytes[at]!]!);
  if (type >= INT16 && type <= UINT64) return INTEGERS[type - INT16]!.write(out, bytes, at, end);
  if (type === DOUBLE) return writeDouble(out, bytes.readDoubleLE(at));
  if (type !== STRING && type !== OPAQUE) throw malformed('a JSON value');

  let start = type === OPAQUE ? at + 1 : at;
  let length = 0;
  for (let shift = 0, more = true; more && shift < 35; shift += 7, start++) {
    length |= (bytes[start]! & 0x7f) << shift;
    more = bytes[start]! > 0x7f;
  }
  if (length < 0 || start + length > end) throw malformed('a JSON string');
  if (type === STRING) writeString(out, bytes, start, start + length);
  else writeOpaque(out, bytes[at]!, bytes.subarray(start, start + length));
}

/** A count and a size, then an entry for each key, then one for each value. Offsets count from `start`. */
function writeContainer(out: ByteWriter, type: number, bytes: Buffer, start: number, end: number, depth: number): void {
  const isObject = type <= LARGE_OBJECT;
  const word = type & 1 ? 4 : 2;
  const count = uintAt(bytes, start, word);
  let key = start + 2 * word;
  let value = isObject ? key + count * (word + 2) : key;
  if (!(value + count * (word + 1) <= end)) throw malformed('a JSON container');

  out.byte(isObject ? OPEN_BRACE : OPEN_BRACKET);
  for (let index = 0; index < count; index++, key += word + 2, value += word + 1) {
    if (index > 0) out.literal(SEPARATOR);
    if (isObject) {
      const keyStart = start + uintAt(bytes, key, word);
      const keyEnd = keyStart + uintAt(bytes, key + word, 2);
      if (keyEnd > end) throw malformed('a JSON key');
      writeString(out, bytes, keyStart, keyEnd);
      out.literal(AFTER_KEY);
    }
    const valueType = bytes[value]!;
    const isInline = valueType >= LITERAL && valueType <= (word === 4 ? UINT32 : UINT16);
    writeValue(out, valueType, bytes, isInline ? value + 1 : start + uintAt(bytes, value + 1, word), end, depth + 1);
  }
  out.byte(isObject ? CLOSE_BRACE : CLOSE_BRACKET);
}

/** The server's hex escapes are in lower case, and its lone surrogates become U+FFFD. Both are rare. */
function writeString(out: ByteWriter, bytes: Buffer, start: number, end: number): void {
  const first = out.length;
  writeJsonString(out, bytes, start, end);
  const isSound = isAscii(bytes, start, end) || isUtf8(bytes.subarray(start, end));
  const hasEscapes = out.length - first > end - start + '""'.length;
  if (isSound && !(hasEscapes && out.contents().includes('\\u00', first))) return;
  out.length = first;
  out.text(JSON.stringify(bytes.toString('utf8', start, end)));
}

function writeDouble(out: ByteWriter, value: number): void {
  if (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e15 || Number.isInteger(value)) out.ascii(doubleText(value));
  else writeCanonicalFloat(out, value, 64);
}

/** The server keeps to plain digits for longer than JavaScript does below one, and for less long above. */
function doubleText(value: number): string {
  if (value === 0) return Object.is(value, -0) ? '-0.0' : '0.0';
  if (Math.abs(value) >= 1e15 && Number.isInteger(value)) return value.toExponential().replace('+', '');
  if (Number.isInteger(value)) return `${value}.0`;
  if (Math.abs(value) < 1e-15 || Math.abs(value) >= 1e-6) return String(value);
  const [digits, power] = Math.abs(value).toExponential().replace('.', '').split('e');
  return `${value < 0 ? '-' : ''}0.${'0'.repeat(-Number(power) - 1)}${digits}`;
}

function writeOpaque(out: ByteWriter, type: number, data: Buffer): void {
  if (type === OPAQUE_DECIMAL) {
    const [precision = 0, scale = 0] = data;
    if (scale > precision || data.length < 2 + decimalSize(precision, scale)) throw malformed('a JSON decimal');
    return decimalWriter(precision, scale)(out, data, 2, data.length);
  }
  if ([OPAQUE_TIMESTAMP, OPAQUE_DATE, OPAQUE_TIME, OPAQUE_DATETIME].includes(type)) {
    return out.ascii(`"${temporalText(type, data.readBigInt64LE())}"`);
  }
  out.ascii(`"base64:type${type}:${data.toString('base64').replace(/.{76}(?=.)/g, '$&\n')}"`.replaceAll('\n', '\\n'));
}

function temporalText(type: number, packed: bigint): string {
  const size = packed < 0 ? -packed : packed;
  const bits = (shift: number, count: number): number => Number(BigInt.asUintN(count, size >> BigInt(shift)));
  const pad = (value: number, digits: number = 2): string => String(value).padStart(digits, '0');
  const belowHour = `${pad(bits(30, 6))}:${pad(bits(24, 6))}.${pad(bits(0, 24), 6)}`;
  if (type === OPAQUE_TIME) return `${packed < 0 ? '-' : ''}${pad(bits(36, 10))}:${belowHour}`;
  const date = `${pad(Math.floor(bits(46, 17) / 13), 4)}-${pad(bits(46, 17) % 13)}-${pad(bits(41, 5))}`;
  return type === OPAQUE_DATE ? date : `${date} ${pad(bits(36, 5))}:${belowHour}`;
}
