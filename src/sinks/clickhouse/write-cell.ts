import type { ColumnType } from '../../change/table.ts';
import type { ByteWriter } from '../../formats/byte-writer.ts';
import { TEXT } from './column-types.ts';

/** Writes a value in the TabSeparated format. Returns false if the column's type would change it. */
export type CellWriter = (out: ByteWriter, bytes: Buffer, start: number, end: number) => boolean;

const BACKSLASH = 0x5c;
const LETTER_X = 0x78;
const LETTER_C = 0x43;
const ZERO = 0x30;
const NINE = 0x39;
const HYPHEN = 0x2d;
/** The years that Date32 and DateTime64 are documented to hold. ClickHouse clamps others without a word. */
const FIRST_YEAR = 1900;
const LAST_YEAR = 2299;

const ESCAPES = new Uint8Array(256);
for (const [byte, letter] of Object.entries({ '\0': '0', '\t': 't', '\n': 'n', '\r': 'r', '\\': '\\' })) {
  ESCAPES[byte.charCodeAt(0)] = letter.charCodeAt(0);
}

export const writeText: CellWriter = (out, bytes, start, end) => {
  out.reserve(2 * (end - start));
  const target = out.bytes;
  let at = out.length;
  for (let from = start; from < end; from++) {
    const byte = bytes[from]!;
    const escape = ESCAPES[byte]!;
    if (escape !== 0) target[at++] = BACKSLASH;
    target[at++] = escape || byte;
  }
  out.length = at;
  return true;
};

/** `\x00ff` becomes `\x00\xff`, so that the column holds the bytes themselves. */
const writeBytes: CellWriter = (out, bytes, start, end) => {
  out.reserve(2 * (end - start));
  for (let from = start + 2; from < end; from += 2) {
    out.bytes[out.length++] = BACKSLASH;
    out.bytes[out.length++] = LETTER_X;
    out.bytes[out.length++] = bytes[from]!;
    out.bytes[out.length++] = bytes[from + 1]!;
  }
  return true;
};

/** NaN and the infinities end in a letter. */
const writeDecimal: CellWriter = (out, bytes, start, end) =>
  bytes[end - 1]! <= NINE && writeText(out, bytes, start, end);

function dateWriter(zoneLength: number): CellWriter {
  return (out, bytes, start, end) => {
    const pair = (at: number): number => (bytes[start + at]! - ZERO) * 10 + bytes[start + at + 1]! - ZERO;
    const year = pair(0) * 100 + pair(2);
    const month = pair(5);
    const day = pair(8);
    if (bytes[start + 4] !== HYPHEN || bytes[end - 1] === LETTER_C || year < FIRST_YEAR || year > LAST_YEAR)
      return false;
    // MySQL allows 2024-00-00 and 2023-02-31.
    if (month === 0 || day === 0 || (day > 28 && Date.UTC(year, month - 1, day) >= Date.UTC(year, month))) return false;
    out.copy(bytes, start, end - zoneLength);
    return true;
  };
}

export function cellWriter({ kind }: ColumnType, storedAs: string): CellWriter {
  if (kind === 'bytes') return writeBytes;
  if (storedAs === TEXT) return writeText;
  if (kind === 'decimal') return writeDecimal;
  if (kind === 'date' || kind === 'timestamp') return dateWriter(0);
  return kind === 'timestamptz' ? dateWriter('+00'.length) : writeText;
}
