import { DOT, ZERO, isDigit } from '../../ascii.ts';
import type { ByteWriter } from '../../byte-writer.ts';
import { fieldsOf, logical, type Schema } from '../../connect/schema.ts';
import { writeHexAsBase64 } from '../../json/write-base64.ts';
import { writeString } from '../../json/write-string.ts';
import { writeRaw, type ValueWriter } from '../../json/write-value.ts';
import { readUnscaled } from '../../read-number.ts';
import { javaFloat } from '../java.ts';
import { textWriter, Unconvertible, type Codec, type Modes } from './codec.ts';

export const DECIMAL = 'org.apache.kafka.connect.data.Decimal';
export const SPECIAL_DECIMALS: ReadonlyMap<string, string> = new Map([
  ['NaN', 'NAN'],
  ['Infinity', 'POSITIVE_INFINITY'],
  ['-Infinity', 'NEGATIVE_INFINITY'],
]);

const VARIABLE_SCALE: Schema = {
  ...logical('struct', 'data.VariableScaleDecimal'),
  fields: fieldsOf({ scale: { type: 'int32' }, value: { type: 'bytes' } }),
  doc: 'Variable scaled decimal',
};
const HEX = Buffer.from('0123456789abcdef');
const hex = Buffer.alloc(12);

/** Without a `scale`, each value has its own. */
export function decimalCodec(
  { decimals, numeric }: Pick<Modes, 'decimals' | 'numeric'>,
  precision?: number,
  scale?: number,
): Codec {
  const zero = scale && scale > 0 ? `0.${'0'.repeat(scale)}` : '0';
  if (decimals === 'string') return { schema: { type: 'string' }, write: writeDigits, zero };
  if (decimals === 'double') return { schema: { type: 'double' }, write: textWriter((text) => javaFloat(+text)), zero };
  if (scale === undefined) return { schema: VARIABLE_SCALE, write: finite(writeVariableScale), zero, partial: true };
  const parameters = { scale: `${scale}`, ...(precision && { 'connect.decimal.precision': `${precision}` }) };
  // A negative scale stands for zeros before the point.
  const write: ValueWriter = (out, source, start, end) => writeUnscaled(out, source, start, end + Math.min(scale, 0));
  const schema: Schema = { type: 'bytes', name: DECIMAL, version: 1, parameters };
  return { schema, write: finite(numeric ? writeRaw : write), zero, partial: true };
}

function finite(write: ValueWriter): ValueWriter {
  return (out, source, start, end) => {
    if (!isDigit(source[end - 1])) throw new Unconvertible('a decimal that is NaN or infinite');
    write(out, source, start, end);
  };
}

const writeDigits: ValueWriter = (out, source, start, end) => {
  if (isDigit(source[end - 1])) writeString(out, source, start, end);
  else out.ascii(`"${SPECIAL_DECIMALS.get(source.toString('latin1', start, end))}"`);
};

const writeVariableScale: ValueWriter = (out, source, start, end) => {
  let point = start;
  while (point < end && source[point] !== DOT) point++;
  let last = end;
  while (last > point && source[last - 1] === ZERO) last--;
  out.ascii('{"scale":');
  out.integer(Math.max(0, last - point - 1));
  out.ascii(',"value":');
  writeUnscaled(out, source, start, last);
  out.ascii('}');
};

/** The digits, without their point, as base64 of the shortest big-endian two's complement. */
function writeUnscaled(out: ByteWriter, source: Buffer, start: number, end: number): void {
  const value = readUnscaled(source, start, end);
  if (typeof value === 'bigint') return writeLong(out, value);
  // A negative number's bits are those of one less than its size, inverted.
  const flip = value < 0 ? 0xff : 0;
  let rest = flip ? -value - 1 : value;
  let at = hex.length;
  let byte: number;
  do {
    const next = Math.floor(rest / 256);
    byte = rest - next * 256;
    hex[--at] = HEX[(byte ^ flip) & 15]!;
    hex[--at] = HEX[(byte ^ flip) >> 4]!;
    rest = next;
  } while (rest > 0 || byte >= 0x80);
  writeHexAsBase64(out, hex, at, hex.length);
}

function writeLong(out: ByteWriter, value: bigint): void {
  const bytes = ((value < 0n ? ~value : value).toString(2).length >> 3) + 1;
  const digits = Buffer.from(
    BigInt.asUintN(8 * bytes, value)
      .toString(16)
      .padStart(2 * bytes, '0'),
  );
  writeHexAsBase64(out, digits, 0, digits.length);
}
