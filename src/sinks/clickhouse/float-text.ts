const SPECIAL: Readonly<Record<string, string>> = {
  nan: 'NaN',
  '-nan': 'NaN',
  inf: 'Infinity',
  '-inf': '-Infinity',
  '-0': '-0',
};

/** A float as ClickHouse prints it, in the canonical form. Both give the shortest digits, but lay them out differently. */
export function canonicalFloat(text: string, bits: 32 | 64): string {
  if (SPECIAL[text]) return SPECIAL[text];
  const value = bits === 32 ? Math.fround(Number(text)) : Number(text);
  let scientific = Number(text).toExponential();
  while (isHalfway(scientific, value, bits)) scientific = value.toExponential(digitsOf(scientific).length);
  const [mantissa, power] = scientific.split('e') as [string, string];
  if (+power >= -4 && +power < (bits === 32 ? 6 : 15)) return String(Number(scientific));
  return `${mantissa}e${power[0]}${power.slice(1).padStart(2, '0')}`;
}

const digitsOf = (scientific: string): string => scientific.replaceAll(/e.*|\D/g, '');

/** PostgreSQL passes over digits that lie exactly between two floats, as 1e+23 does. Only large integers can. */
function isHalfway(scientific: string, value: number, bits: 32 | 64): boolean {
  const significantBits = bits === 32 ? 24 : 53;
  if (Math.abs(value) < 2 ** significantBits) return false;
  const digits = digitsOf(scientific);
  const printed = BigInt(digits.padEnd(Number(scientific.split('e')[1]) + 1, '0'));
  const exact = BigInt(Math.abs(value));
  const below = printed < exact;
  const halfStep = 1n << BigInt(Math.max(0, (below ? exact - 1n : exact).toString(2).length - significantBits - 1));
  return (below ? exact - printed : printed - exact) >= halfStep;
}
