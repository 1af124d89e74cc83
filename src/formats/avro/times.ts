import { COLON, DOT, isDigit, MINUS, SPACE, UPPER_C, ZERO } from '../ascii.ts';
import type { ByteWriter } from '../byte-writer.ts';
import { Moment, SECONDS_A_DAY } from '../debezium/types/calendar.ts';
import { SMALL_LONG, writeLong, type AvroInput } from './binary.ts';
import type { TypeCodec } from './codec.ts';

const MICROS = 1_000_000;
const MICROS_A_DAY = SECONDS_A_DAY * MICROS;
const DAYS_IN_MONTH = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
/** The years 1 to 9999, in days since 1970: those that every language's Avro library can make a date of. */
const DAYS = { first: -719_162, last: 2_932_896 };
const moment = new Moment();

/** Fills `moment`, unless the date is infinite, outside those years, or one of MySQL's that no calendar has. */
function readDate(bytes: Buffer, start: number, end: number): boolean {
  if (!isDigit(bytes[start]) || bytes[start + 4] !== MINUS || bytes[end - 1] === UPPER_C) return false;
  const { year, month, day } = moment.readDate(bytes, start, end);
  const hasLeapDay = month === 2 && year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
  return year > 0 && day > 0 && day <= (DAYS_IN_MONTH[month] ?? 0) + Number(hasLeapDay);
}

function printDate(input: AvroInput, out: ByteWriter, days: number): void {
  if (days < DAYS.first || days > DAYS.last) input.fail('a date');
  moment.days = days;
  out.digits(moment.year, 4);
  out.byte(MINUS);
  out.digits(moment.month, 2);
  out.byte(MINUS);
  out.digits(moment.day, 2);
}

function printTime(out: ByteWriter, micros: number): void {
  const seconds = Math.floor(micros / MICROS);
  out.digits(seconds / 3600, 2);
  out.byte(COLON);
  out.digits((seconds / 60) % 60, 2);
  out.byte(COLON);
  out.digits(seconds % 60, 2);
  if (micros === seconds * MICROS) return;
  out.byte(DOT);
  out.digits(micros - seconds * MICROS, 6);
  while (out.bytes[out.length - 1] === ZERO) out.length--;
}

export const dateCodec: TypeCodec = {
  schema: { type: 'int', logicalType: 'date' },
  isPartial: true,
  write: (out, bytes, start, end) => readDate(bytes, start, end) && writeLong(out, moment.days),
  read: (input, out) => printDate(input, out, input.int()),
};

export const timeCodec: TypeCodec = {
  schema: { type: 'long', logicalType: 'time-micros' },
  // PostgreSQL has 24:00:00.
  isPartial: true,
  write(out, bytes, start, end) {
    const { seconds, micros } = moment.readTime(bytes, start, end);
    return bytes[start] !== MINUS && seconds < SECONDS_A_DAY && writeLong(out, seconds * MICROS + micros);
  },
  read(input, out) {
    const micros = Number(input.long());
    printTime(out, micros >= 0 && micros < MICROS_A_DAY ? micros : input.fail('a time of day'));
  },
};

export function timestampCodec(hasZone: boolean): TypeCodec {
  return {
    schema: { type: 'long', logicalType: hasZone ? 'timestamp-micros' : 'local-timestamp-micros' },
    isPartial: true,
    write(out, bytes, start, end) {
      if (!readDate(bytes, start, end)) return false;
      const seconds = moment.days * SECONDS_A_DAY + moment.seconds;
      const micros = seconds * MICROS + moment.micros;
      return writeLong(
        out,
        Math.abs(micros) < SMALL_LONG ? micros : BigInt(seconds) * BigInt(MICROS) + BigInt(moment.micros),
      );
    },
    read(input, out) {
      const micros = input.long();
      const rest = typeof micros === 'number' ? micros % MICROS_A_DAY : Number(micros % BigInt(MICROS_A_DAY));
      const ofDay = rest < 0 ? rest + MICROS_A_DAY : rest;
      printDate(input, out, Math.round((Number(micros) - ofDay) / MICROS_A_DAY));
      out.byte(SPACE);
      printTime(out, ofDay);
      if (hasZone) out.ascii('+00');
    },
  };
}
