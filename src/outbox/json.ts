const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Like `JSON.parse`, but a number that would be rounded arrives as a string of its digits. */
export function parseJson(text: string): unknown {
  if (!/[\d.]{16}/.test(text)) return JSON.parse(text);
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
  return JSON.stringify(value ?? null, function (this: Record<string, unknown>, name, converted: unknown) {
    const item = exact ? this[name] : converted;
    const lossy =
      typeof item === 'object'
        ? item !== null && !Array.isArray(item) && Object.prototype.toString.call(item) !== '[object Object]'
        : typeof item === 'number'
          ? !Number.isFinite(item)
          : item === undefined
            ? Array.isArray(this)
            : typeof item !== 'string' && typeof item !== 'boolean';
    if (!lossy) return converted;
    const kind = typeof item === 'number' ? item : Object.prototype.toString.call(item).slice(8, -1);
    throw new Error(`${name || 'the value'}: JSON cannot hold ${kind}`);
  });
}
