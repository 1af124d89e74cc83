import { DOT, MINUS, ZERO } from './ascii.ts';
import { ByteWriter } from './byte-writer.ts';
import { POWERS_OF_TEN } from './read-number.ts';

const scratch = new ByteWriter(32);

/** The canonical cell of the float that is nearest to `value`. */
export function canonicalFloat(value: number, bits: 32 | 64): string {
  scratch.clear();
  writeCanonicalFloat(scratch, bits === 32 ? Math.fround(value) : value, bits);
  return scratch.bytes.toString('latin1', 0, scratch.length);
}

/** Writes the shortest digits that read back as this float, as PostgreSQL lays them out. */
export function writeCanonicalFloat(out: ByteWriter, value: number, bits: 32 | 64): void {
  if (!Number.isFinite(value)) return out.ascii(String(value));
  if (value < 0 || Object.is(value, -0)) out.byte(MINUS);
  const size = Math.abs(value);
  const plainDigits = bits === 32 ? 6 : 15;
  if (size === 0) return out.byte(ZERO);
  const isPlain = size >= 1e-4 && size < POWERS_OF_TEN[plainDigits]!;
  if (isPlain && writeShortFloat(out, size, bits)) return;
  if (isPlain && bits === 64) return out.ascii(String(size));

  const shortest = bits === 32 ? shortestSingle(size) : shortestDouble(size);
  const [mantissa, power] = shortest.split('e') as [string, string];
  const exponent = Number(power);
  if (exponent >= -4 && exponent < plainDigits) return out.ascii(String(Number(shortest)));
  out.ascii(`${mantissa}e${power[0]}${power.slice(1).padStart(2, '0')}`);
}

/** Finds the digits without making a string, for nearly every single, and for doubles that were typed as short decimals. */
function writeShortFloat(out: ByteWriter, size: number, bits: 32 | 64): boolean {
  // A single times 10^12 is still exact.
  for (let scale = 0; scale <= (bits === 32 ? 12 : 9); scale++) {
    const power = POWERS_OF_TEN[scale]!;
    const digits = Math.round(size * power);
    if (digits >= (bits === 32 ? 1e9 : 1e15)) return false;
    const read = digits / power;
    if ((bits === 32 ? Math.fround(read) : read) !== size) continue;
    if (read !== size && (digits - size * power === 0.5 || isHalfway(read, size))) return false;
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

function isHalfway(read: number, single: number): boolean {
  const beyond = 2 * read - single;
  return read !== single && Math.fround(beyond) === beyond;
}

function shortestSingle(size: number): string {
  for (let decimals = 0; ; decimals++) {
    // Of two that are equally near, toExponential takes the larger, and the canonical form the even one.
    const longer = size.toExponential(decimals + 1);
    const isTie = /[02468]\.?5e/.test(longer) && Number(longer) === size;
    const text = isTie ? longer.replace(/\.?5e/, 'e') : size.toExponential(decimals);
    const read = Number(text);
    if (Math.fround(read) === size && !isHalfway(read, size)) return text;
  }
}

function shortestDouble(size: number): string {
  let text = size.toExponential();
  if (size <= Number.MAX_SAFE_INTEGER) return text;
  for (;;) {
    const [digits, power] = text.replace('.', '').split('e') as [string, string];
    const read = BigInt(digits.padEnd(Number(power) + 1, '0'));
    const beyond = 2n * read - BigInt(size);
    const isMidway = read !== BigInt(size) && Number(beyond) < Infinity && BigInt(Number(beyond)) === beyond;
    if (!isMidway && Number(text) === size) return text;
    text = size.toExponential(digits.length);
  }
}
