import { COLON, DOT, MINUS, SPACE, UPPER_C, ZERO, isDigit } from '../../ascii.ts';

export const SECONDS_A_DAY = 86_400;
const DAYS_IN_400_YEARS = 146_097;
const DAYS_TO_1970 = 719_468;

function daysBeforeYear(year: number): number {
  return year * 365 + (year >> 2) - Math.floor(year / 100) + Math.floor(year / 400);
}

function daysBeforeMonth(sinceMarch: number): number {
  return ((153 * sinceMarch + 2) / 5) | 0;
}

/** A cell's date and time of day, in numbers. One object is filled again for each cell. */
export class Moment {
  /** Astronomical: 1 BC is year zero. */
  year: number = 1970;
  month: number = 1;
  day: number = 1;
  /** Of the day. MySQL's TIME may take it past a day, or below zero; `micros` then has the same sign. */
  seconds: number = 0;
  micros: number = 0;
  #source: Buffer | undefined;
  #at = 0;
  #end = 0;

  /** Reads a finite date or timestamp. */
  readDate(source: Buffer, start: number, end: number): this {
    this.#begin(source, start, end);
    const year = this.#number();
    this.year = source[end - 1] === UPPER_C ? 1 - year : year;
    this.month = this.#after(MINUS);
    this.day = this.#after(MINUS);
    this.#clock(this.#after(SPACE));
    return this;
  }

  readTime(source: Buffer, start: number, end: number): this {
    const sign = source[start] === MINUS ? -1 : 1;
    this.#begin(source, sign < 0 ? start + 1 : start, end);
    this.#clock(this.#number());
    this.seconds *= sign;
    this.micros *= sign;
    return this;
  }

  /** Since 1970, in the Gregorian calendar. Years are counted from March, which puts the leap day last. */
  get days(): number {
    const year = this.month > 2 ? this.year : this.year - 1;
    return daysBeforeYear(year) + daysBeforeMonth((this.month + 9) % 12) + this.day - 1 - DAYS_TO_1970;
  }

  set days(days: number) {
    const cycles = Math.floor((days + DAYS_TO_1970) / DAYS_IN_400_YEARS);
    const ofCycle = (days + DAYS_TO_1970 - cycles * DAYS_IN_400_YEARS) | 0;
    // A guess from the mean length of a year is right, or one too few.
    let year = ((400 * ofCycle) / DAYS_IN_400_YEARS) | 0;
    if (daysBeforeYear(year + 1) <= ofCycle) year++;
    const dayOfYear = ofCycle - daysBeforeYear(year);
    const sinceMarch = ((5 * dayOfYear + 2) / 153) | 0;
    this.year = 400 * cycles + year + (sinceMarch > 9 ? 1 : 0);
    this.month = ((sinceMarch + 2) % 12) + 1;
    this.day = dayOfYear - daysBeforeMonth(sinceMarch) + 1;
  }

  #begin(source: Buffer, start: number, end: number): void {
    this.#source = source;
    this.#at = start;
    this.#end = end;
  }

  #clock(hours: number): void {
    this.seconds = hours * 3600 + this.#after(COLON) * 60 + this.#after(COLON);
    const point = this.#at;
    let micros = this.#after(DOT);
    for (let digits = this.#at - point - 1; digits < 6; digits++) micros *= 10;
    this.micros = micros;
    this.#source = undefined;
  }

  /** The number after `separator`, or zero if that does not come next. */
  #after(separator: number): number {
    if (this.#at >= this.#end || this.#source![this.#at] !== separator) return 0;
    this.#at++;
    return this.#number();
  }

  #number(): number {
    const source = this.#source!;
    let value = 0;
    for (; this.#at < this.#end && isDigit(source[this.#at]); this.#at++) value = value * 10 + source[this.#at]! - ZERO;
    return value;
  }
}
