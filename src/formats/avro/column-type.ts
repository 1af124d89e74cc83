import type { ColumnType } from '../../change/table.ts';
import { parseArray, printArray } from '../array-literal.ts';
import { LOWER_F, LOWER_T } from '../ascii.ts';
import { ByteWriter } from '../byte-writer.ts';
import { elementType } from '../plain-row.ts';
import { writeBytes, writeLong } from './binary.ts';
import { fieldCodec, stringCodec, type TypeCodec } from './codec.ts';
import { decimalCodec, floatCodec, integerCodec } from './numbers.ts';
import { dateCodec, timeCodec, timestampCodec } from './times.ts';

const UNSIGNED_64_DIGITS = 20;

export function typeCodec(type: ColumnType): TypeCodec {
  switch (type.kind) {
    case 'boolean':
      return booleanCodec;
    case 'integer':
      if (type.bits === 64 && type.unsigned) return decimalCodec(UNSIGNED_64_DIGITS, 0, false);
      return integerCodec(type.bits + Number(type.unsigned ?? false) > 32 ? 'long' : 'int');
    case 'float':
      return floatCodec(type.bits);
    case 'decimal': {
      const { precision = 0, scale = 0 } = type;
      // Avro's decimal needs a precision, and a scale within it.
      return precision > 0 && scale >= 0 && scale <= precision ? decimalCodec(precision, scale, true) : stringCodec;
    }
    case 'bytes':
      return bytesCodec;
    case 'date':
      return dateCodec;
    case 'time':
      return timeCodec;
    case 'timestamp':
    case 'timestamptz':
      return timestampCodec(type.kind === 'timestamptz');
    case 'uuid':
      return { ...stringCodec, schema: { type: 'string', logicalType: 'uuid' } };
    case 'array':
      return arrayCodec(typeCodec(elementType(type)), type.delimiter);
    default:
      return stringCodec;
  }
}

const booleanCodec: TypeCodec = {
  schema: 'boolean',
  write: (out, bytes, start) => out.byte(Number(bytes[start] === LOWER_T)),
  read: (input, out) => out.byte(input.bytes[input.skip(1)] ? LOWER_T : LOWER_F),
};

const bytesCodec: TypeCodec = {
  schema: 'bytes',
  write: (out, bytes, start, end) => writeBytes(out, Buffer.from(bytes.toString('latin1', start + 2, end), 'hex')),
  read: (input, out) => out.text(`\\x${input.bytes.toString('hex', input.skipBytes(), input.at)}`),
};

/** One with more dimensions, or that does not start at 1, is left to the union. */
function arrayCodec(elementCodec: TypeCodec, delimiter: string): TypeCodec {
  const element = fieldCodec(elementCodec, true);
  const text = new ByteWriter(64);
  return {
    schema: { type: 'array', items: element.schema },
    isPartial: true,
    write(out, bytes, start, end) {
      const { values, lowerBounds } = parseArray(bytes.toString('utf8', start, end), delimiter, (cell) =>
        Buffer.from(cell),
      );
      if (lowerBounds || Array.isArray(values[0])) return false;
      if (values.length > 0) writeLong(out, values.length);
      for (const cell of values as (Buffer | null)[])
        element.write(out, cell ?? bytes, cell ? 0 : -1, cell?.length ?? 0);
      return writeLong(out, 0);
    },
    read(input, out) {
      const values: (string | null)[] = [];
      for (let left = input.int(); left !== 0; left = left === 1 ? input.int() : left - 1) {
        if (left < 0) input.fail('a count');
        text.clear();
        values.push(element.read(input, text) < 0 ? null : text.contents().toString());
      }
      out.text(printArray({ values }, delimiter));
    },
  };
}
