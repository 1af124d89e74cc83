const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Like `JSON.parse`, but a number that would be rounded arrives as a string of its digits. */
export function parseJson(text: string): unknown {
  if (!/[\d.]{16}|\d[eE][+-]?\d{3}/.test(text)) return JSON.parse(text);
  return JSON.parse(
    text.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' || fits(token) ? token : `"${token}"`)),
  );
}

function fits(numeral: string): boolean {
  const digits = (text: string): string => text.replace(/e.*|\D/gi, '').replace(/^0+|0+$/g, '');
  const number = Number(numeral);
  const written = digits(numeral);
  if (written === digits(String(number))) return true;
  // Other languages print floats with 17 digits.
  return /[.e]/i.test(numeral) && written === digits(number.toPrecision(17));
}

/** Like `JSON.stringify`, but throws where that would quietly write something else. With `exact`, even for a date. */
export function stringifyJson(value: unknown, { exact = false }: { exact?: boolean } = {}): string {
  // This comes first, as it refuses cycles and BigInts.
  const json = JSON.stringify(value ?? null);
  check(value ?? null, 'the value', exact);
  return json;
}

function check(value: unknown, name: string | number, exact: boolean): void {
  if (value === null || typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value)) return;
  if (Array.isArray(value)) return void Array.from(value, (item, at) => check(item, at, exact));
  const kind = typeof value === 'number' ? value : Object.prototype.toString.call(value).slice(8, -1);
  const { toJSON } = (value ?? {}) as { toJSON?: () => unknown };
  if (typeof toJSON === 'function' && !exact) {
    const converted = toJSON.call(value);
    if (converted === null) throw new Error(`${name}: JSON cannot hold an invalid ${kind}`);
    return;
  }
  if (kind !== 'Object' || typeof toJSON === 'function') throw new Error(`${name}: JSON cannot hold ${kind}`);
  for (const [field, item] of Object.entries(value as object)) if (item !== undefined) check(item, field, exact);
}
