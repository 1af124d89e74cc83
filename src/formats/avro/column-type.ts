import { NULL } from '../../change/row.ts';
import type { ColumnType } from '../../change/table.ts';
import { quoteElement } from '../array-literal.ts';
import { ArrayScanner } from '../array-scanner.ts';
import { CLOSE_BRACE, LOWER_F, LOWER_T, OPEN_BRACE } from '../ascii.ts';
import { ByteWriter } from '../byte-writer.ts';
import { elementType } from '../plain-row.ts';
import { writeBytes, writeLong } from './binary.ts';
import { fieldCodec, stringCodec, type TypeCodec } from './codec.ts';
import { decimalCodec, floatCodec, integerCodec } from './numbers.ts';
import { dateCodec, timeCodec, timestampCodec } from './times.ts';

const UNSIGNED_64_DIGITS = 20;
/** An array's items wait here, since their count goes first. */
const items = new ByteWriter();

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
  const array = new ArrayScanner(delimiter);
  const separator = delimiter.charCodeAt(0);
  return {
    schema: { type: 'array', items: element.schema },
    isPartial: true,
    write(out, bytes, start, end) {
      if (bytes[start] !== OPEN_BRACE || bytes[start + 1] === OPEN_BRACE) return false;
      let count = 0;
      items.clear();
      for (array.open(bytes, start, end); array.next(); count++) {
        const hasValue = array.element();
        element.write(items, array.bytes, hasValue ? array.start : NULL, array.end);
      }
      if (count > 0) writeLong(out, count);
      out.append(items);
      return writeLong(out, 0);
    },
    read(input, out) {
      out.byte(OPEN_BRACE);
      const first = out.length;
      for (let left = input.int(); left !== 0; left = left === 1 ? input.int() : left - 1) {
        if (left < 0) input.fail('a count');
        if (out.length > first) out.byte(separator);
        const start = element.read(input, out);
        if (start === NULL) out.ascii('NULL');
        else quoteElement(out, start, separator);
      }
      out.byte(CLOSE_BRACE);
    },
  };
}
