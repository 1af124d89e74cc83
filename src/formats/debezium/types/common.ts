import type { ColumnType, Dialect } from '../../../change/table.ts';
import { logical } from '../../connect/schema.ts';
import { writeBoolean, writeRaw } from '../../json/write-value.ts';
import { floatWriter } from '../java.ts';
import { binaryCodec } from './binary.ts';
import { stringCodec, type Codec, type Modes } from './codec.ts';
import { decimalCodec } from './decimal.ts';
import { timeCodec } from './time.ts';

export function integerCodec(bits: 8 | 16 | 32 | 64): Codec {
  return { schema: { type: `int${bits}` }, write: writeRaw, zero: '0' };
}

/** The kinds that every dialect maps alike. */
export function commonCodec(type: ColumnType, isOptional: boolean, dialect: Dialect, modes: Modes): Codec | undefined {
  switch (type.kind) {
    case 'boolean':
      return { schema: { type: 'boolean' }, write: writeBoolean, zero: 'f' };
    case 'integer':
      return integerCodec(type.unsigned ? ({ 8: 16, 16: 32, 32: 64, 64: 64 } as const)[type.bits] : type.bits);
    case 'float':
      return { schema: { type: type.bits === 32 ? 'float' : 'double' }, write: floatWriter(type.bits), zero: '0' };
    case 'decimal':
      return decimalCodec(modes, type.precision, type.scale);
    case 'bytes':
      return binaryCodec(modes);
    case 'date':
    case 'time':
    case 'timetz':
    case 'timestamp':
    case 'timestamptz':
      return timeCodec(type, isOptional, dialect, modes);
    case 'enum':
      return stringCodec(logical('string', 'data.Enum', { allowed: type.labels.join(',') }));
    case 'uuid':
      return stringCodec(logical('string', 'data.Uuid'));
    case 'json':
      return stringCodec(logical('string', 'data.Json'));
    default:
      return undefined;
  }
}
