import type { ColumnType, Dialect } from '../../../change/table.ts';
import { MINUS, isDigit } from '../../ascii.ts';
import type { ByteWriter } from '../../byte-writer.ts';
import { logical, type Schema } from '../../connect/schema.ts';
import type { ValueWriter } from '../../json/write-value.ts';
import { Moment, SECONDS_A_DAY } from './calendar.ts';
import { Unconvertible, type Codec, type Modes } from './codec.ts';
import { isoWriter, respelling, writeLocalTime, writeZonedTime, type MomentWriter } from './iso-time.ts';

/** The digits of a second that a number holds, or an ISO string. */
type Unit = 3 | 6 | 9 | 'iso';

const PREFIXES = { 3: '', 6: 'Micro', 9: 'Nano', iso: 'Iso' };
const INT64_RANGE = ['9223372036854775807', '-9223372036854775808'] as const;

/** What Debezium writes for `infinity` and `-infinity`, by the last part of the logical type's name. */
export const INFINITIES: Readonly<Record<string, readonly [string, string]>> = {
  Date: ['2146033979', '-2147472691'],
  IsoDate: ['"+5877611-06-21Z"', '"-5877611-06-22Z"'],
  Timestamp: ['9223372036825200000', '-9223372036832400000'],
  MicroTimestamp: INT64_RANGE,
  NanoTimestamp: INT64_RANGE,
  IsoTimestamp: ['"+292278994-08-16T23:00:00Z"', '"-292275055-05-16T23:00:00Z"'],
  ZonedTimestamp: ['"infinity"', '"-infinity"'],
};

const moment = new Moment();

export function timeCodec(
  type: Pick<ColumnType, 'kind'> & { precision?: number },
  isOptional: boolean,
  dialect: Dialect,
  modes: Modes,
): Codec {
  const isBinlog = dialect !== 'postgresql';
  const mode = modes.times ?? (isBinlog ? 'adaptive_time_microseconds' : 'adaptive');
  const precision = type.precision ?? (isBinlog ? 0 : 6);
  const adaptive = precision <= 3 ? 3 : 6;
  const units = { connect: 3, microseconds: 6, nanoseconds: 9, isostring: 'iso', adaptive } as const;
  const unit: Unit = mode !== 'adaptive_time_microseconds' ? units[mode] : type.kind === 'time' ? 6 : adaptive;
  const schemaOf = (base: string, number: 'int32' | 'int64', prefix: string): Schema =>
    mode === 'connect'
      ? { type: number, name: `org.apache.kafka.connect.data.${base}`, version: 1 }
      : logical(unit === 'iso' ? 'string' : number, `time.${prefix}${base}`);

  const dated = (schema: Schema, write: MomentWriter): Codec => ({
    schema,
    zero: '1970-01-01',
    partial: schema.type === 'int64',
    write: dateWriter(schema, write, isOptional, isBinlog && modes.widen_short_years),
  });

  const isoStamp = (schema: Schema, padding: number, zone: string): Codec => {
    const codec = dated(schema, isoWriter(true, padding));
    return { ...codec, write: respelling(padding, zone.length, codec.write) };
  };

  switch (type.kind) {
    case 'date':
      if (unit === 'iso') return dated(schemaOf('Date', 'int32', 'Iso'), isoWriter(true, undefined));
      return dated(schemaOf('Date', 'int32', ''), (out, { days }) => out.integer(days));
    case 'timestamp':
      if (unit === 'iso') return isoStamp(schemaOf('Timestamp', 'int64', 'Iso'), 0, '');
      return dated(schemaOf('Timestamp', 'int64', PREFIXES[unit]), (out, { days, seconds, micros }) =>
        writeUnits(out, days * SECONDS_A_DAY + seconds, micros, unit),
      );
    case 'timestamptz': {
      const codec = isoStamp(logical('string', 'time.ZonedTimestamp'), isBinlog && modes.copied ? 0 : precision, '+00');
      return { ...codec, zeroJson: '"1970-01-01T00:00:00Z"' };
    }
    case 'timetz':
      return { schema: logical('string', 'time.ZonedTime'), zero: '00:00:00+00', write: writeZonedTime };
    default:
      return {
        schema: schemaOf('Time', unit === 3 ? 'int32' : 'int64', PREFIXES[unit]),
        zero: '00:00:00',
        write(out, source, start, end) {
          if (unit === 'iso') return writeLocalTime(out, source, start, end);
          const { seconds, micros } = moment.readTime(source, start, end);
          writeUnits(out, seconds, micros, unit);
        },
      };
  }
}

function dateWriter(schema: Schema, write: MomentWriter, isOptional: boolean, widensYears: boolean): ValueWriter {
  const [late, early] = INFINITIES[schema.name!.split('.').at(-1)!]!;
  return (out, source, start, end) => {
    if (!isDigit(source[start + 1])) return out.ascii(source[start] === MINUS ? early : late);
    moment.readDate(source, start, end);
    if (moment.month === 0 || moment.day === 0) {
      if (isOptional) return out.ascii('null');
      moment.days = moment.seconds = moment.micros = 0;
    } else if (widensYears && moment.year < 100) moment.year += moment.year < 70 ? 2000 : 1900;
    write(out, moment);
  };
}

function writeUnits(out: ByteWriter, seconds: number, micros: number, digits: 3 | 6 | 9): void {
  const fraction = digits === 3 ? Math.trunc(micros / 1000) : digits === 6 ? micros : micros * 1000;
  if (seconds > 0 && seconds < 9e9 && fraction >= 0) {
    out.integer(seconds);
    return out.digits(fraction, digits);
  }
  const count = BigInt(seconds) * 10n ** BigInt(digits) + BigInt(fraction);
  if (BigInt.asIntN(64, count) !== count) throw new Unconvertible('a timestamp too far from 1970 for 64 bits');
  out.integer(count);
}
