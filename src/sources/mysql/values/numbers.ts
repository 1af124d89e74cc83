import { DOT, MINUS, ZERO } from '../../../formats/ascii.ts';
import type { ByteWriter } from '../../../formats/byte-writer.ts';
import { writeCanonicalFloat } from '../../../formats/canonical-float.ts';
import { int32LE, uint32LE } from '../../../formats/fixed-width.ts';
import { uintAt } from '../binlog/input.ts';
import type { CellWriter } from './slab.ts';

/** DECIMAL packs nine digits into four bytes, and fewer digits into this many. */
const DIGIT_BYTES = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
/** An integer whose high word is nearer to zero than this is exact as a `number`. */
const SAFE_HIGH_WORD = 1 << 20;

export function integerWriter(size: number, unsigned: boolean): CellWriter {
  if (size === 8) return unsigned ? writeUint64 : writeInt64;
  const unusedBits = 32 - 8 * size;
  if (unsigned) return (out, bytes, start) => out.integer(uintAt(bytes, start, size));
  return (out, bytes, start) => out.integer((uintAt(bytes, start, size) << unusedBits) >> unusedBits);
}

function writeInt64(out: ByteWriter, bytes: Buffer, start: number): void {
  const high = int32LE(bytes, start + 4);
  out.integer(Math.abs(high) < SAFE_HIGH_WORD ? high * 2 ** 32 + uint32LE(bytes, start) : bytes.readBigInt64LE(start));
}

function writeUint64(out: ByteWriter, bytes: Buffer, start: number): void {
  const high = uint32LE(bytes, start + 4);
  out.integer(high < SAFE_HIGH_WORD ? high * 2 ** 32 + uint32LE(bytes, start) : bytes.readBigUInt64LE(start));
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

/** MariaDB can store a negative zero, but its queries give zero. */
export function floatWriter(size: number, dialect: string): CellWriter {
  // Adding this changes nothing but the sign of a zero, and only if it is positive.
  const zero = dialect === 'mariadb' ? 0 : -0;
  if (size === 4) return (out, bytes, start) => writeCanonicalFloat(out, bytes.readFloatLE(start) + zero, 32);
  return (out, bytes, start) => writeCanonicalFloat(out, bytes.readDoubleLE(start) + zero, 64);
}
