import { identifier, literal } from '../../../clients/mysql.ts';
import { DOT, LOWER_F, LOWER_T, ZERO } from '../../../formats/ascii.ts';
import type { ByteWriter } from '../../../formats/byte-writer.ts';
import { writeCanonicalFloat } from '../../../formats/canonical-float.ts';
import { writeRaw } from '../../../formats/json/write-value.ts';
import { baseTypeOf, columnTypeOf, type ColumnDefinition } from '../schema/definition.ts';
import type { CellWriter } from '../values/slab.ts';
import { writeBytes, writeUtf8 } from '../values/strings.ts';
import { UTC, writeInterval } from '../values/times.ts';

/** What to select for a column, and how to bring the server's text into the canonical form. */
export interface Selected {
  readonly sql: string;
  readonly write: CellWriter;
}

/** The length of `2024-03-04 04:05:06`. */
const WHOLE_SECONDS = 19;

export function selected(column: ColumnDefinition): Selected {
  const name = identifier(column.name);
  const type = columnTypeOf(column);
  // Arithmetic does away with ZEROFILL, and makes a number of BIT.
  const number = /^(bit|year)|zerofill$/.test(column.nativeType) ? `${name} + 0` : name;
  switch (type.kind) {
    case 'boolean':
      return { sql: number, write: (out, bytes, start) => out.byte(bytes[start] === ZERO ? LOWER_F : LOWER_T) };
    case 'integer':
    case 'decimal':
    case 'date':
      return { sql: number, write: writeRaw };
    case 'float': {
      // As it is, a FLOAT prints with only six digits.
      const round = type.bits === 32 ? Math.fround : Number;
      const write: CellWriter = (out, bytes, start, end) =>
        writeCanonicalFloat(out, round(Number(bytes.toString('latin1', start, end))), type.bits);
      return { sql: `${name} * 1e0`, write };
    }
    case 'bytes':
      return { sql: name, write: writeBytes };
    case 'timestamp':
      return { sql: name, write: writeDatetime };
    case 'timestamptz':
      return { sql: name, write: writeTimestamp };
    case 'interval':
      return { sql: name, write: writeTime };
    default:
      return { sql: name, write: writeUtf8 };
  }
}

function writeDatetime(out: ByteWriter, bytes: Buffer, start: number, end: number): void {
  let last = end;
  while (last > start + WHOLE_SECONDS && (bytes[last - 1] === ZERO || bytes[last - 1] === DOT)) last--;
  out.copy(bytes, start, last);
}

function writeTimestamp(out: ByteWriter, bytes: Buffer, start: number, end: number): void {
  writeDatetime(out, bytes, start, end);
  out.ascii(UTC);
}

function writeTime(out: ByteWriter, bytes: Buffer, start: number, end: number): void {
  const [hours, minutes, seconds, fraction = ''] = bytes.toString('latin1', start, end).split(/[:.]/);
  const microseconds = Number(fraction.padEnd(6, '0'));
  writeInterval(out, hours!.startsWith('-'), Math.abs(Number(hours)), Number(minutes), Number(seconds), microseconds);
}

/** A canonical text as SQL that the column's index can be searched for. Absent if the column cannot hold it. */
export function literalOf(
  column: ColumnDefinition,
  collation: string | null | undefined,
  text: string,
): string | undefined {
  const type = columnTypeOf(column);
  switch (type.kind) {
    case 'boolean':
      return text === 't' ? '1' : '0';
    case 'integer':
    case 'decimal':
      return /^-?\d+(\.\d+)?$/.test(text) ? text : undefined;
    case 'float': {
      const value = type.bits === 32 ? Math.fround(Number(text)) : Number(text);
      return Number.isFinite(value) ? value.toExponential() : undefined;
    }
    case 'bytes':
      return /^\\x([\da-f]{2})*$/.test(text) ? `x'${text.slice(2)}'` : undefined;
    case 'date':
    case 'timestamp':
    case 'timestamptz':
      return /^\d{4}-\d\d-\d\d/.test(text) ? literal(text.replace(/\+00$/, '')) : undefined;
    case 'interval': {
      const [, hours = 0, minutes = 0, seconds = 0] = /(?:(\d+)H)?-?(?:(\d+)M)?-?(?:([\d.]+)S)?$/.exec(text)!;
      return `CAST('${text.includes('-') ? '-' : ''}${hours}:${minutes}:${seconds}' AS TIME(6))`;
    }
    default:
      if (!column.charset || !collation || isNumbered(column)) return literal(text);
      return `CONVERT(${literal(text)} USING ${identifier(column.charset)}) COLLATE ${identifier(collation)}`;
  }
}

/** ENUM and SET sort by their numbers, not by their texts. */
export function isNumbered(column: ColumnDefinition): boolean {
  return ['enum', 'set'].includes(baseTypeOf(column));
}
