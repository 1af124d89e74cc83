// What Debezium writes in place of an unchanged TOAST value. Each type has its own spelling of one text.
const TEXT = '__debezium_unavailable_value';
const BYTES = [...Buffer.from(TEXT)];
const HEX = Buffer.from(TEXT).toString('hex');
/** Java's name-based UUID of the text. */
const UUID = 'b68a35a7-17ad-35b3-af2a-ae46edb4545a';
const DATES = BYTES.map((days) => new Date(days * 86_400_000).toISOString().slice(0, 10));

const IN_JSON = [TEXT, btoa(TEXT), BYTES.join(), UUID].map((text) => Buffer.from(text));
const AS_CELLS = new Set<unknown>([
  TEXT,
  `\\x${HEX}`,
  `{"\\\\x${HEX}"}`,
  JSON.stringify({ [TEXT]: TEXT }),
  ...[[TEXT], BYTES, DATES, [UUID]].map((elements) => `{${elements.join()}}`),
]);

/** A quick look at a whole message, which spares most rows the look at each cell. */
export function mayHavePlaceholder(json: Buffer): boolean {
  return IN_JSON.some((mark) => json.includes(mark));
}

export function isPlaceholder(cell: string | null | undefined): boolean {
  return AS_CELLS.has(cell);
}
