import { COLON, DOT, MINUS, PLUS, QUOTE, UPPER_T, UPPER_Z, ZERO } from '../../ascii.ts';
import type { ByteWriter } from '../../byte-writer.ts';
import { DATE_LENGTH, isCommonDate } from '../../iso-date.ts';
import type { ValueWriter } from '../../json/write-value.ts';
import { Moment, SECONDS_A_DAY } from './calendar.ts';

export type MomentWriter = (out: ByteWriter, moment: Moment) => void;

const SECONDS_END = 'YYYY-MM-DD HH:MM:SS'.length;
const TWO = ZERO + 2;
const moment = new Moment();

/** `padding` is the least number of digits after the point; without it, there is no time of day. */
export function isoWriter(hasDate: boolean, padding: number | undefined): MomentWriter {
  return (out, { year, month, day, seconds, micros }) => {
    out.byte(QUOTE);
    if (hasDate) {
      if (year < 0 || year > 9999) out.byte(year < 0 ? MINUS : PLUS);
      if (year > 9999) out.integer(year);
      else out.digits(Math.abs(year), 4);
      writePair(out, MINUS, month);
      writePair(out, MINUS, day);
    }
    if (padding !== undefined) {
      if (hasDate) out.byte(UPPER_T);
      out.digits(seconds / 3600, 2);
      writePair(out, COLON, (seconds / 60) % 60);
      writePair(out, COLON, seconds % 60);
      if (micros > 0 || padding > 0) {
        out.byte(DOT);
        const least = out.length + padding;
        out.digits(micros, 6);
        while (out.length > least && out.bytes[out.length - 1] === ZERO) out.length--;
      }
    }
    out.byte(UPPER_Z);
    out.byte(QUOTE);
  };
}

function writePair(out: ByteWriter, separator: number, value: number): void {
  out.byte(separator);
  out.digits(value, 2);
}

const writeIsoTime = isoWriter(false, 0);

function withinDay(seconds: number, micros: number): Moment {
  const borrow = micros < 0 ? 1 : 0;
  moment.seconds = (((seconds - borrow) % SECONDS_A_DAY) + SECONDS_A_DAY) % SECONDS_A_DAY;
  moment.micros = micros + borrow * 1e6;
  return moment;
}

export const writeZonedTime: ValueWriter = (out, source, start, end) => {
  let zone = start;
  while (zone < end && source[zone] !== PLUS && source[zone] !== MINUS) zone++;
  const offset = moment.readTime(source, source[zone] === PLUS ? zone + 1 : zone, end).seconds;
  const { seconds, micros } = moment.readTime(source, start, zone);
  writeIsoTime(out, seconds === SECONDS_A_DAY && offset === 0 ? moment : withinDay(seconds - offset, micros));
};

export const writeLocalTime: ValueWriter = (out, source, start, end) => {
  const { seconds, micros } = moment.readTime(source, start, end);
  writeIsoTime(out, withinDay(seconds, micros));
};

/** An everyday timestamp is nearly ISO 8601 as it stands, and is patched. Others go to `writeAny`. */
export function respelling(padding: number, zoneLength: number, writeAny: ValueWriter): ValueWriter {
  return (out, source, start, end) => {
    const length = end - zoneLength - start;
    const isEveryday = length >= SECONDS_END && source[start] === TWO && isCommonDate(source, start, end);
    if (!isEveryday || hasZeroPart(source, start)) return writeAny(out, source, start, end);
    out.byte(QUOTE);
    const first = out.length;
    out.copy(source, start, start + length);
    out.bytes[first + DATE_LENGTH] = UPPER_T;
    if (padding > 0 && length === SECONDS_END) out.byte(DOT);
    while (padding > 0 && out.length <= first + SECONDS_END + padding) out.byte(ZERO);
    out.ascii('Z"');
  };
}

/** MySQL allows a month or a day of zero. */
function hasZeroPart(source: Buffer, start: number): boolean {
  return (source[start + 5]! | source[start + 6]!) === ZERO || (source[start + 8]! | source[start + 9]!) === ZERO;
}
