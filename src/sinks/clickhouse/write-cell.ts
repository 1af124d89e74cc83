import type { ColumnType } from '../../change/table.ts';
import { BACKSLASH, MINUS, NINE, UPPER_C, ZERO } from '../../formats/ascii.ts';
import type { ByteWriter } from '../../formats/byte-writer.ts';
import { writeCell } from '../../formats/tab-separated-cell.ts';
import { TEXT } from './column-types.ts';

/** Writes a value in the TabSeparated format. Returns false if the column's type would change it. */
export type CellWriter = (out: ByteWriter, bytes: Buffer, start: number, end: number) => boolean;

const LOWER_X = 0x78;
/** The years that Date32 and DateTime64 are documented to hold. ClickHouse clamps others without a word. */
const FIRST_YEAR = 1900;
const LAST_YEAR = 2299;

const writeText: CellWriter = (out, bytes, start, end) => {
  writeCell(out, bytes, start, end);
  return true;
};

/** `\x00ff` becomes `\x00\xff`, so that the column holds the bytes themselves. */
const writeBytes: CellWriter = (out, bytes, start, end) => {
  out.reserve(2 * (end - start));
  for (let from = start + 2; from < end; from += 2) {
    out.bytes[out.length++] = BACKSLASH;
    out.bytes[out.length++] = LOWER_X;
    out.bytes[out.length++] = bytes[from]!;
    out.bytes[out.length++] = bytes[from + 1]!;
  }
  return true;
};

/** NaN and the infinities end in a letter. */
const writeDecimal: CellWriter = (out, bytes, start, end) =>
  bytes[end - 1]! <= NINE && writeText(out, bytes, start, end);

const twoDigits = (bytes: Buffer, at: number): number => (bytes[at]! - ZERO) * 10 + bytes[at + 1]! - ZERO;

function dateWriter(zoneLength: number): CellWriter {
  return (out, bytes, start, end) => {
    const year = twoDigits(bytes, start) * 100 + twoDigits(bytes, start + 2);
    const month = twoDigits(bytes, start + 5);
    const day = twoDigits(bytes, start + 8);
    if (bytes[start + 4] !== MINUS || bytes[end - 1] === UPPER_C || year < FIRST_YEAR || year > LAST_YEAR) return false;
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
