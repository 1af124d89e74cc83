import type { ColumnType } from '../../change/table.ts';
import { QUOTE } from '../ascii.ts';
import { canonicalFloat } from '../canonical-float.ts';
import type { Schema } from '../connect/schema.ts';
import { fromIso } from '../iso-date.ts';
import { arrayReader, plainReader, type ValueReader } from '../json/read-value.ts';
import type { JsonScanner } from '../json/scanner.ts';
import { Moment } from './types/calendar.ts';
import { INFINITIES } from './types/time.ts';

/** What a field of an embedded schema holds, and how its JSON becomes a canonical cell. */
export interface FieldType {
  readonly type: ColumnType;
  /** As PostgreSQL's `format_type` spells it. */
  readonly nativeType: string;
  readonly read: ValueReader;
}

const DIGITS = new Map([
  ['', 3],
  ['Micro', 6],
  ['Nano', 9],
]);
/** PostgreSQL's own limit. */
const MAX_SCALE = 16_383;
const moment = new Moment();

const plain = (type: ColumnType, nativeType: string): FieldType => ({ type, nativeType, read: plainReader(type) });
const custom = (type: ColumnType, nativeType: string, toCell: (json: JsonScanner) => string): FieldType => ({
  type,
  nativeType,
  read: (json, out) => out.text(toCell(json)),
});

export function fieldType(schema: Schema): FieldType {
  const name = schema.name?.split('.').at(-1) ?? '';
  const time = /^(Micro|Nano|Iso|Zoned|)(Date|Timestamp|Time)$/.exec(name);
  if (time) return timeType(name, time[1]!, time[2]!);
  switch (name) {
    case 'Decimal':
      return decimalType(schema);
    case 'VariableScaleDecimal':
      return custom({ kind: 'decimal' }, 'numeric', readVariableScale);
    case 'MicroDuration':
      return custom({ kind: 'interval' }, 'interval', readDuration);
    case 'Interval':
      return custom({ kind: 'interval' }, 'interval', (json) => shortInterval(json.string()));
    case 'Uuid':
      return plain({ kind: 'uuid' }, 'uuid');
    case 'Json':
      return plain({ kind: 'json' }, 'json');
    default:
      return baseType(schema);
  }
}

function baseType({ type, items }: Schema): FieldType {
  switch (type) {
    case 'boolean':
      return plain({ kind: 'boolean' }, 'boolean');
    case 'int8':
    case 'int16':
      return plain({ kind: 'integer', bits: 16 }, 'smallint');
    case 'int32':
      return plain({ kind: 'integer', bits: 32 }, 'integer');
    case 'int64':
      return plain({ kind: 'integer', bits: 64 }, 'bigint');
    case 'float':
      return custom({ kind: 'float', bits: 32 }, 'real', (json) => readFloat(json, 32));
    case 'double':
      return custom({ kind: 'float', bits: 64 }, 'double precision', (json) => readFloat(json, 64));
    case 'bytes':
      return plain({ kind: 'bytes' }, 'bytea');
    case 'string':
      return plain({ kind: 'text' }, 'text');
    default: {
      if (!items || items.items) return custom({ kind: 'json' }, 'json', readRaw);
      const element = fieldType(items);
      const array = { kind: 'array', element: element.type, delimiter: ',' } as const;
      return { type: array, nativeType: `${element.nativeType}[]`, read: arrayReader(',', element.read) };
    }
  }
}

function readRaw(json: JsonScanner): string {
  const start = json.at;
  json.skip();
  return json.bytes.toString('utf8', start, json.at);
}

function readFloat(json: JsonScanner, bits: 32 | 64): string {
  const text = json.scalar();
  return Number.isNaN(Number(text)) && text !== 'NaN' ? json.fail('a number') : canonicalFloat(Number(text), bits);
}

function readCount(json: JsonScanner): bigint {
  const text = json.scalar();
  return /^-?\d{1,19}$/.test(text) ? BigInt(text) : json.fail('an integer');
}

function readUnscaled(json: JsonScanner): bigint {
  const bytes = Buffer.from(json.string(), 'base64');
  return BigInt.asIntN(8 * bytes.length, BigInt(`0x0${bytes.toString('hex')}`));
}

function scaled(json: JsonScanner, unscaled: bigint, scale: number): string {
  if (!(Math.abs(scale) <= MAX_SCALE)) json.fail(`a scale of at most ${MAX_SCALE}`);
  if (scale <= 0) return String(unscaled * 10n ** BigInt(-scale));
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, '0');
  return `${unscaled < 0n ? '-' : ''}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}

function decimalType({ parameters }: Schema): FieldType {
  const scale = Number(parameters?.scale) | 0;
  const precision = Number(parameters?.['connect.decimal.precision']) | 0;
  const toCell = (json: JsonScanner): string => {
    if (json.peek() === QUOTE) return scaled(json, readUnscaled(json), scale);
    // Java's BigDecimal prints a small number with an exponent.
    const [, units, fraction = '', exponent = 0] =
      /^(-?\d+)(?:\.(\d+))?(?:E([+-]?\d+))?$/i.exec(json.scalar()) ?? json.fail('a decimal');
    return scaled(json, BigInt(units + fraction), fraction.length - Number(exponent));
  };
  if (!precision) return custom({ kind: 'decimal' }, 'numeric', toCell);
  return custom({ kind: 'decimal', precision, scale }, `numeric(${precision},${scale})`, toCell);
}

function readVariableScale(json: JsonScanner): string {
  let [unscaled, scale] = [0n, 0];
  json.members((name) => {
    if (name === 'scale') scale = Number(readCount(json));
    else unscaled = readUnscaled(json);
  });
  return scaled(json, unscaled, scale);
}

function readDuration(json: JsonScanner): string {
  const micros = readCount(json);
  const seconds = scaled(json, micros % 60_000_000n, 6).replace(/\.?0+$/, '');
  return shortInterval(`PT${micros / 3_600_000_000n}H${(micros / 60_000_000n) % 60n}M${seconds}S`);
}

/** Leaves out the parts that are zero. */
function shortInterval(text: string): string {
  return text
    .replaceAll(/(?<=[A-Z])0[A-Z]/g, '')
    .replace(/T$/, '')
    .replace(/^P$/, 'PT0S');
}

function timeType(name: string, prefix: string, base: string): FieldType {
  const zone = prefix === 'Zoned' ? 'tz' : '';
  const kind = base === 'Date' ? 'date' : base === 'Time' ? (`time${zone}` as const) : (`timestamp${zone}` as const);
  const digits = DIGITS.get(prefix);
  const [late, early] = (INFINITIES[name] ?? []).map((json) => Buffer.from(json));
  const nativeType = kind === 'date' ? kind : `${base.toLowerCase()} ${zone ? 'with' : 'without'} time zone`;
  return custom({ kind }, nativeType, (json) => {
    if (late && json.acceptBytes(late)) return 'infinity';
    if (early && json.acceptBytes(early)) return '-infinity';
    if (digits !== undefined) return fromCount(readCount(json), base, digits);
    const local = json
      .string()
      .replace(/Z$/, '')
      .replace(/(\.\d*[1-9])0*$|\.0*$/, '$1');
    if (base === 'Time') return zone ? `${local}+00` : local;
    return fromIso(local.replace(/^0000(?!-00)/, '+0000') + (zone && 'Z'));
  });
}

function fromCount(count: bigint, base: string, digits: number): string {
  const perDay = base === 'Date' ? 1n : 86_400n * 10n ** BigInt(digits);
  const ofDay = base === 'Time' ? (count < 0n ? -count : count) : ((count % perDay) + perDay) % perDay;
  const [seconds, fraction] = [Number(ofDay / 10n ** BigInt(digits)), ofDay % 10n ** BigInt(digits)];
  const pair = (value: number): string => String(Math.floor(value)).padStart(2, '0');
  const decimals = `.${String(fraction).padStart(digits, '0')}`.replace(/\.?0*$/, '');
  const time = `${pair(seconds / 3600)}:${pair((seconds / 60) % 60)}:${pair(seconds % 60)}${decimals}`;
  if (base === 'Time') return count < 0n ? `-${time}` : time;
  moment.days = Number((count - ofDay) / perDay);
  const { year, month, day } = moment;
  return fromIso(`${year < 0 ? '' : '+'}${year}-${pair(month)}-${pair(day)}${base === 'Date' ? '' : `T${time}`}`);
}
