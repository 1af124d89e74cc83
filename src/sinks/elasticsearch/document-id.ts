import { createHash } from 'node:crypto';
import { keyOf, type Key } from '../../change/key.ts';
import type { Row } from '../../change/row.ts';
import type { ColumnType, Table } from '../../change/table.ts';
import type { ByteWriter } from '../../formats/byte-writer.ts';
import { writeString, writeText } from '../../formats/json/write-string.ts';

const LONGEST_ID = 512;
const RESERVED = 'tailrace:';
const RESERVED_START = RESERVED.charCodeAt(0);

/** The source would fail on looking up anything else. */
const KEY_SHAPES: Partial<Record<ColumnType['kind'], RegExp>> = {
  integer: /^(0|-?[1-9]\d{0,19})$/,
  uuid: /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/,
};

/** The key itself, or its hash where the server would not take it. */
export function documentId(key: Key): string {
  const isFit = key !== '' && Buffer.byteLength(key) <= LONGEST_ID && !key.startsWith(RESERVED);
  return isFit ? key : `${RESERVED}${createHash('sha256').update(key).digest('hex')}`;
}

/** Writes a row's id as a JSON string. Returns the key, if the id may be something else. */
export function writeId(out: ByteWriter, table: Table, row: Row): Key | undefined {
  const start = row.start(table.key[0]!);
  const end = row.end(table.key[0]!);
  const isPlain = table.key.length === 1 && end > start && end - start <= LONGEST_ID;
  const key = isPlain && row.bytes[start] !== RESERVED_START ? undefined : keyOf(table, row);
  if (key === undefined) writeString(out, row.bytes, start, end);
  else writeText(out, documentId(key));
  return key;
}

/** The key that has this id. Nothing for a hash, or for an id that no row of the table could have. */
export function keyOfId(table: Table, id: string): Key | undefined {
  const parts = table.key.length === 1 ? [id] : parseParts(id);
  if (id.startsWith(RESERVED) || parts?.length !== table.key.length) return undefined;
  return parts.every((part, at) => KEY_SHAPES[table.columns[table.key[at]!]!.type.kind]?.test(part) ?? true)
    ? id
    : undefined;
}

function parseParts(id: string): string[] | undefined {
  try {
    const parts = (JSON.parse(id) as unknown[]).map(String);
    return JSON.stringify(parts) === id ? parts : undefined;
  } catch {
    return undefined;
  }
}
