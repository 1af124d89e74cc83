import { COLON, DOT, MINUS, SPACE, ZERO } from '../../../formats/ascii.ts';
import type { ByteWriter } from '../../../formats/byte-writer.ts';

export const UTC = '+00';
/** A fraction of a second takes up to three bytes, each good for two digits. */
const MICROSECONDS_PER_UNIT = [0, 10_000, 100, 1];

export function writeYear(out: ByteWriter, bytes: Buffer, start: number): void {
  out.integer(bytes[start] === 0 ? 0 : 1900 + bytes[start]!);
}

export function writeDate(out: ByteWriter, bytes: Buffer, start: number): void {
  const packed = bytes.readUIntLE(start, 3);
  writeDay(out, packed >> 9, (packed >> 5) & 15, packed & 31);
}

/** After a sign bit: 17 bits of year * 13 + month, then 5 of day, 5 of hour, 6 of minute and 6 of second. */
export function writeDatetime(out: ByteWriter, bytes: Buffer, start: number, end: number): void {
  const date = (bytes.readUIntBE(start, 3) & 0x7fffff) >> 1;
  const clock = bytes.readUIntBE(start + 2, 3);
  writeDay(out, ((date >> 5) / 13) | 0, (date >> 5) % 13, date & 31);
  writeClock(out, (clock >> 12) & 31, (clock >> 6) & 63, clock & 63);
  writeFraction(out, microsecondsAt(bytes, start + 5, end));
}

export function writeTimestamp(out: ByteWriter, bytes: Buffer, start: number, end: number): void {
  const seconds = bytes.readUInt32BE(start);
  const microseconds = microsecondsAt(bytes, start + 4, end);
  const days = (seconds / 86_400) | 0;
  const clock = (seconds - days * 86_400) | 0;
  if (seconds === 0 && microseconds === 0) writeDay(out, 0, 0, 0);
  else writeEpochDay(out, days);
  writeClock(out, (clock / 3600) | 0, ((clock / 60) | 0) % 60, clock % 60);
  writeFraction(out, microseconds);
  out.ascii(UTC);
}

/** One biased number: 10 bits of hours, 6 of minutes, 6 of seconds, and the fraction. */
export function writeTime(out: ByteWriter, bytes: Buffer, start: number, end: number): void {
  const fractionBytes = end - start - 3;
  const unit = 1 << (8 * fractionBytes);
  const signed = bytes.readUIntBE(start, end - start) - 0x800000 * unit;
  const clock = (Math.abs(signed) / unit) | 0;
  const microseconds = (Math.abs(signed) % unit) * MICROSECONDS_PER_UNIT[fractionBytes]!;
  writeInterval(out, signed < 0, clock >> 12, (clock >> 6) & 63, clock & 63, microseconds);
}

export function writeInterval(
  out: ByteWriter,
  negative: boolean,
  hours: number,
  minutes: number,
  seconds: number,
  microseconds: number,
): void {
  out.ascii('PT');
  if (hours > 0) writeAmount(out, negative, hours, 0, 'H');
  if (minutes > 0) writeAmount(out, negative, minutes, 0, 'M');
  if (seconds + microseconds > 0) writeAmount(out, negative, seconds, microseconds, 'S');
  else if (hours + minutes === 0) out.ascii('0S');
}

function writeAmount(out: ByteWriter, negative: boolean, whole: number, microseconds: number, unit: string): void {
  if (negative) out.byte(MINUS);
  out.integer(whole);
  writeFraction(out, microseconds);
  out.ascii(unit);
}

function microsecondsAt(bytes: Buffer, start: number, end: number): number {
  return end === start ? 0 : bytes.readUIntBE(start, end - start) * MICROSECONDS_PER_UNIT[end - start]!;
}

/** Counts years from March, so that the leap day comes last. 2100, the only exception in range, is given one to skip. */
function writeEpochDay(out: ByteWriter, daysSince1970: number): void {
  const sinceMarch1968 = daysSince1970 + 671 + (daysSince1970 >= 47_541 ? 1 : 0);
  const years = ((4 * sinceMarch1968 + 3) / 1461) | 0;
  const dayOfYear = sinceMarch1968 - ((1461 * years) >> 2);
  const month = ((5 * dayOfYear + 2) / 153) | 0;
  const day = dayOfYear - (((153 * month + 2) / 5) | 0) + 1;
  writeDay(out, 1968 + years + (month < 10 ? 0 : 1), month < 10 ? month + 3 : month - 9, day);
}

function writeDay(out: ByteWriter, year: number, month: number, day: number): void {
  out.digits(year, 4);
  writePair(out, MINUS, month);
  writePair(out, MINUS, day);
}

function writeClock(out: ByteWriter, hour: number, minute: number, second: number): void {
  writePair(out, SPACE, hour);
  writePair(out, COLON, minute);
  writePair(out, COLON, second);
}

function writePair(out: ByteWriter, separator: number, value: number): void {
  out.reserve(3);
  const { bytes, length } = out;
  const tens = (value / 10) | 0;
  bytes[length] = separator;
  bytes[length + 1] = ZERO + tens;
  bytes[length + 2] = ZERO + value - 10 * tens;
  out.length = length + 3;
}

function writeFraction(out: ByteWriter, microseconds: number): void {
  if (microseconds === 0) return;
  let digits = 6;
  let value = microseconds | 0;
  for (; value % 10 === 0; digits--) value = (value / 10) | 0;
  out.byte(DOT);
  out.digits(value, digits);
}
