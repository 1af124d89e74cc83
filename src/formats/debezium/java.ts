// Habits of Java and its libraries that show in Debezium's bytes.
import { DOT, MINUS, ZERO, isDigit } from '../ascii.ts';
import type { ByteWriter } from '../byte-writer.ts';
import { putUnicodeEscape, writeString } from '../json/write-string.ts';
import type { ValueWriter } from '../json/write-value.ts';

const FOUR_BYTE_LEAD = 0xf0;
/** Two escapes are this much longer than the four bytes that they stand for. */
const GROWTH = 8;

/** Jackson escapes each half of a surrogate pair. */
export const writeJavaString: ValueWriter = (out, source, start, end) => {
  const first = out.length;
  writeString(out, source, start, end);
  const leads = fourByteLeads(out, first);
  if (!leads) return;
  out.reserve(GROWTH * leads.length);
  const { bytes, view } = out;
  let rest = out.length;
  out.length += GROWTH * leads.length;
  // From the back, so that nothing moves twice.
  for (let index = leads.length - 1; index >= 0; index--) {
    const at = leads[index]!;
    const word = view.getInt32(at);
    const point = ((word >> 6) & 0x1c0000) | ((word >> 4) & 0x3f000) | ((word >> 2) & 0xfc0) | (word & 0x3f);
    const to = at + GROWTH * index;
    bytes.copyWithin(to + 4 + GROWTH, at + 4, rest);
    putUnicodeEscape(view, to, 0xd800 + ((point - 0x10000) >> 10));
    putUnicodeEscape(view, to + 6, 0xdc00 + (point & 0x3ff));
    rest = at;
  }
};

function fourByteLeads({ bytes, view, length }: ByteWriter, first: number): number[] | undefined {
  let leads: number[] | undefined;
  for (let at = first; at + 4 <= length; at += 4) {
    const word = view.getInt32(at, true);
    // Only such a lead has all of its four high bits set.
    if ((word & (word << 1) & (word << 2) & (word << 3) & 0x80808080) === 0) continue;
    while (bytes[at]! < FOUR_BYTE_LEAD) at++;
    (leads ??= []).push(at);
  }
  return leads;
}

export function writeJavaText(out: ByteWriter, text: string): void {
  const bytes = Buffer.from(text);
  writeJavaString(out, bytes, 0, bytes.length);
}

/** As Java 19 and later print it, and quoted if it is not finite. */
export function javaFloat(value: number, bits: 32 | 64 = 64): string {
  if (!Number.isFinite(value)) return `"${value}"`;
  if (value === 0) return Object.is(value, -0) ? '-0.0' : '0.0';
  const size = Math.abs(value);
  if (size >= 1e-3 && size < 1e7) return Number.isInteger(value) ? `${value}.0` : String(value);
  const shortest = value.toExponential();
  // Java prints two digits at least, and the nearest two.
  const digits = shortest.includes('.') ? shortest : (bits === 32 ? Math.fround(value) : value).toExponential(1);
  return digits.replace(/e\+?/, 'E');
}

export function floatWriter(bits: 32 | 64): ValueWriter {
  return (out, source, start, end) => {
    const first = source[start] === MINUS ? start + 1 : start;
    let point = first;
    while (point < end && isDigit(source[point])) point++;
    let at = point < end && source[point] === DOT ? point + 1 : point;
    while (at < end && isDigit(source[at])) at++;
    const isTiny =
      source[first] === ZERO && point + 3 < end && source[point + 1] === ZERO && source[point + 2] === ZERO;
    if (at < end || point - first > 7 || isTiny) {
      return out.ascii(javaFloat(Number(source.toString('latin1', start, end)), bits));
    }
    out.copy(source, start, end);
    if (point === end) out.ascii('.0');
  };
}

/** Puts entries in the order that a `HashMap` would give them back. */
export function inHashOrder<Value>(entries: readonly (readonly [string, Value])[]): (readonly [string, Value])[] {
  let buckets = 16;
  while (entries.length > buckets * 0.75) buckets *= 2;
  const placed = entries.map((entry) => {
    let hash = 0;
    for (let at = 0; at < entry[0].length; at++) hash = (Math.imul(hash, 31) + entry[0].charCodeAt(at)) | 0;
    return { entry, bucket: (hash ^ (hash >>> 16)) & (buckets - 1) };
  });
  return placed.toSorted((one, other) => one.bucket - other.bucket).map(({ entry }) => entry);
}

/** A string as `ObjectOutputStream` writes it: a header, a length, and each UTF-16 unit as if it were a character. */
export function serializedString(text: string): Buffer {
  const bytes = Array.from({ length: text.length }, (_, at) => text.charCodeAt(at)).flatMap((unit) => {
    if (unit > 0 && unit < 0x80) return [unit];
    const last = 0x80 | (unit & 63);
    return unit < 0x800 ? [0xc0 | (unit >> 6), last] : [0xe0 | (unit >> 12), 0x80 | ((unit >> 6) & 63), last];
  });
  const [tag, digits] = bytes.length > 0xffff ? ['7c', 16] : ['74', 4];
  const header = Buffer.from(`aced0005${tag}${bytes.length.toString(16).padStart(digits, '0')}`, 'hex');
  return Buffer.concat([header, Buffer.from(bytes)]);
}

/** A regular expression that must match the whole text, as Java's `matches` has it. */
export function whole(pattern: string, flags = ''): RegExp {
  return new RegExp(`^(?:${pattern})$`, flags);
}

/** Debezium's lists of names: any may match, in any letter case. */
export function isListed(patterns: readonly string[], name: string): boolean {
  return patterns.some((pattern) => whole(pattern, 'i').test(name));
}

/** With `avro`, makes each part of a dotted name legal in Avro. */
export function adjustName(mode: 'none' | 'avro', name: string): string {
  return mode === 'avro' ? name.replaceAll(/[^\w.]/g, '_').replace(/^\d/, '_$&') : name;
}
