import { DOT, MINUS, ZERO } from '../../../formats/ascii.ts';
import type { ByteWriter } from '../../../formats/byte-writer.ts';
import type { CellWriter } from './slab.ts';

/** DECIMAL packs nine digits into four bytes, and fewer digits into this many. */
const DIGIT_BYTES = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
const POWERS_OF_TEN = Array.from({ length: 20 }, (_, power) => Number(`1e${power}`));
/** An integer whose high word is nearer to zero than this is exact as a `number`. */
const SAFE_HIGH_WORD = 1 << 20;

export function integerWriter(size: number, unsigned: boolean): CellWriter {
  if (size === 8) return unsigned ? writeUint64 : writeInt64;
  if (unsigned) return (out, bytes, start) => out.integer(bytes.readUIntLE(start, size));
  return (out, bytes, start) => out.integer(bytes.readIntLE(start, size));
}

function writeInt64(out: ByteWriter, bytes: Buffer, start: number): void {
  const high = bytes.readInt32LE(start + 4);
  out.integer(
    Math.abs(high) < SAFE_HIGH_WORD ? high * 2 ** 32 + bytes.readUInt32LE(start) : bytes.readBigInt64LE(start),
  );
}

function writeUint64(out: ByteWriter, bytes: Buffer, start: number): void {
  const high = bytes.readUInt32LE(start + 4);
  out.integer(high < SAFE_HIGH_WORD ? high * 2 ** 32 + bytes.readUInt32LE(start) : bytes.readBigUInt64LE(start));
}

export function writeBits(out: ByteWriter, bytes: Buffer, start: number, end: number): void {
  out.integer(
    end - start <= 6 ? bytes.readUIntBE(start, end - start) : BigInt(`0x${bytes.toString('hex', start, end)}`),
  );
}

export function decimalSize(precision: number, scale: number): number {
  const size = (digits: number): number => 4 * Math.floor(digits / 9) + DIGIT_BYTES[digits % 9]!;
  return size(precision - scale) + size(scale);
}

/** The first bit is set unless the number is negative, in which case all bits are inverted. */
export function decimalWriter(precision: number, scale: number): CellWriter {
  const groupsOf = (digits: number): number[] =>
    Array.from({ length: Math.ceil(digits / 9) }, (_, group) => Math.min(9, digits - 9 * group));
  const whole = groupsOf(precision - scale).reverse();
  const groups = [...whole, ...groupsOf(scale)];
  return (out, bytes, start) => {
    const mask = bytes[start]! & 0x80 ? 0 : 0xff;
    if (mask) out.byte(MINUS);
    let at = start;
    let begun = false;
    for (let group = 0; group < groups.length; group++) {
      const digits = groups[group]!;
      let value = 0;
      for (let left = DIGIT_BYTES[digits]!; left > 0; left--, at++) {
        value = (value << 8) | (bytes[at]! ^ mask ^ (at === start ? 0x80 : 0));
      }
      if (group === whole.length) {
        if (!begun) out.byte(ZERO);
        out.byte(DOT);
        begun = true;
      }
      if (begun) out.digits(value & 0x7fffffff, digits);
      else if (value !== 0) out.integer(value);
      begun ||= value !== 0;
    }
    if (!begun) out.byte(ZERO);
  };
}

/** Writes the shortest digits that read back as this FLOAT (32 bits) or DOUBLE (64). */
export function writeFloat(out: ByteWriter, value: number, bits: 32 | 64): void {
  if (!Number.isFinite(value)) return out.ascii(String(value));
  // A negative zero loses its sign, as MariaDB's queries do not show it.
  if (value < 0) out.byte(MINUS);
  const size = Math.abs(value);
  const plainDigits = bits === 32 ? 6 : 15;
  if (size === 0) return out.byte(ZERO);
  if (size >= 1e-4 && writeShortFloat(out, size, bits, POWERS_OF_TEN[plainDigits]!)) return;

  const shortest = bits === 32 ? shortestSingle(size) : shortestDouble(size);
  const [mantissa, power] = shortest.split('e') as [string, string];
  const exponent = Number(power);
  if (exponent >= -4 && exponent < plainDigits) return out.ascii(String(Number(shortest)));
  out.ascii(`${mantissa}e${power[0]}${power.slice(1).padStart(2, '0')}`);
}

/** Most stored floats were typed as short decimals, which can be found without making a string. */
function writeShortFloat(out: ByteWriter, size: number, bits: 32 | 64, limit: number): boolean {
  for (let scale = 0; scale <= 9; scale++) {
    const power = POWERS_OF_TEN[scale]!;
    const digits = Math.round(size * power);
    if (digits >= limit) return false;
    if ((bits === 32 ? Math.fround(digits / power) : digits / power) !== size) continue;
    const whole = Math.floor(digits / power);
    out.integer(whole);
    if (scale > 0) {
      out.byte(DOT);
      out.digits(digits - whole * power, scale);
    }
    return true;
  }
  return false;
}

// The canonical form never uses digits that lie exactly halfway to the next float, though they might read back right.

function shortestSingle(size: number): string {
  for (let decimals = 0; ; decimals++) {
    // Of two that are equally near, toExponential takes the larger, and the canonical form the even one.
    const longer = size.toExponential(decimals + 1);
    const isTie = /[02468]\.?5e/.test(longer) && Number(longer) === size;
    const text = isTie ? longer.replace(/\.?5e/, 'e') : size.toExponential(decimals);
    const read = Number(text);
    const beyond = 2 * read - size;
    if (Math.fround(read) === size && (read === size || Math.fround(beyond) !== beyond)) return text;
  }
}

function shortestDouble(size: number): string {
  let text = size.toExponential();
  if (size <= Number.MAX_SAFE_INTEGER) return text;
  for (;;) {
    const [digits, power] = text.replace('.', '').split('e') as [string, string];
    const read = BigInt(digits.padEnd(Number(power) + 1, '0'));
    const beyond = 2n * read - BigInt(size);
    const isHalfway = read !== BigInt(size) && Number(beyond) < Infinity && BigInt(Number(beyond)) === beyond;
    if (!isHalfway && Number(text) === size) return text;
    text = size.toExponential(digits.length);
  }
}
