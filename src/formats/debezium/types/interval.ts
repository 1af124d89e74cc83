import { logical } from '../../connect/schema.ts';
import { textWriter, Unconvertible, type Codec, type Modes } from './codec.ts';

const DAYS_A_MONTH = 365.25 / 12;

/** Years, months, days, hours, minutes and seconds, each with its own sign. */
export function intervalParts(text: string): [string, string, string, string, string, string] {
  const parts = /^P(?:(.+)Y)?(?:([^T]+)M)?(?:(.+)D)?(?:T(?:(.+)H)?(?:(.+)M)?(?:(.+)S)?)?$/.exec(text);
  if (!parts) throw new Unconvertible('an infinite interval');
  const [, years = '0', months = '0', days = '0', hours = '0', minutes = '0', seconds = '0'] = parts;
  return [years, months, days, hours, minutes, seconds];
}

export function intervalCodec({ intervals }: Modes): Codec {
  const toJson = (text: string): string => {
    const [years, months, days, hours, minutes, seconds] = intervalParts(text);
    if (intervals === 'string') return `"P${years}Y${months}M${days}DT${hours}H${minutes}M${seconds}S"`;
    // Debezium reckons in doubles, in this order, and its rounding shows.
    const allDays = (+years * 12 + +months) * DAYS_A_MONTH + +days;
    const micros = BigInt(Math.trunc((((allDays * 24 + +hours) * 60 + +minutes) * 60 + +seconds) * 1e6));
    if (BigInt.asIntN(64, micros) !== micros) throw new Unconvertible('an interval too long for 64 bits');
    return String(micros);
  };
  const schema = intervals === 'string' ? logical('string', 'time.Interval') : logical('int64', 'time.MicroDuration');
  return { schema, write: textWriter(toJson), zero: 'PT0S', partial: true };
}
