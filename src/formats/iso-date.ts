import { isDigit, MINUS } from './ascii.ts';

export const DATE_LENGTH: number = 'YYYY-MM-DD'.length;

/** Whether a date or timestamp is finite, with a year of four digits and no ` BC`, and so nearly ISO 8601 as it stands. */
export function isCommonDate(source: Buffer, start: number, end: number): boolean {
  return end - start >= DATE_LENGTH && source[start + 4] === MINUS && isDigit(source[end - 1]);
}

/**
 * A canonical date or timestamp in ISO 8601. Years outside 1 to 9999 take a sign and six digits or more, which both
 * JavaScript and Java read; 1 BC is year zero. `infinity` and MySQL's zero dates keep their spelling.
 */
export function toIso(text: string): string {
  const parts = /^(\d+)(-\d\d-\d\d)(?: ([\d:.]+)(\+00)?)?( BC)?$/.exec(text);
  if (!parts) return text;
  const [, digits = '', monthAndDay, time, zone, era] = parts;
  const year = era ? 1 - Number(digits) : Number(digits);
  const expanded = `${year < 0 ? '-' : '+'}${String(Math.abs(year)).padStart(6, '0')}`;
  return `${era || year > 9999 ? expanded : digits}${monthAndDay}${time ? `T${time}` : ''}${zone ? 'Z' : ''}`;
}

/** The inverse of `toIso`. */
export function fromIso(text: string): string {
  const parts = /^([+-]?)(\d+)(-\d\d-\d\d)(?:T([\d:.]+)(Z)?)?$/.exec(text);
  if (!parts) return text;
  const [, sign, digits, monthAndDay, time, zone] = parts;
  const year = Number(`${sign}${digits}`);
  const isBc = sign !== '' && year <= 0;
  const date = `${String(isBc ? 1 - year : year).padStart(4, '0')}${monthAndDay}`;
  return `${date}${time ? ` ${time}` : ''}${zone ? '+00' : ''}${isBc ? ' BC' : ''}`;
}
