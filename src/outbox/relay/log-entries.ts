import type { Change } from '../../change/change.ts';
import { TailraceError } from '../../change/error.ts';
import { NULL, type Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import { parseHeaders } from '../message.ts';
import type { CatalogColumn } from '../sql/dialect.ts';
import type { Mapping } from './mapping.ts';
import type { Entry } from './outbox-table.ts';

/** Bytes are in the log as `\x` and hex. */
const HEX_MARK = 2;

/** Turns inserts into the very entries that a query of their rows would give. */
export function entryReader(mapping: Mapping): (changes: readonly Change[]) => Entry[] {
  let layout: Table | undefined;
  let read: (row: Row) => Entry | undefined;
  return (changes) => {
    const entries: Entry[] = [];
    for (const { op, table, after } of changes) {
      if (op !== 'insert') continue;
      if (table !== layout) read = rowReader(mapping, (layout = table));
      const entry = read(after!);
      if (entry) entries.push(entry);
    }
    return entries;
  };
}

function rowReader(mapping: Mapping, layout: Table): (row: Row) => Entry | undefined {
  const missing = (name: string): never => {
    throw new TailraceError('setup', `The log lacks column ${name} of ${mapping.schema}.${mapping.name}.`, {
      remedy: 'It was renamed, or is generated. Run the poll relay once, which makes the log relay start afresh.',
    });
  };
  const indexOf = ({ name }: CatalogColumn): number => {
    const at = layout.columns.findIndex((column) => column.name === name);
    return at < 0 ? missing(name) : at;
  };
  const textOf = (column: CatalogColumn | undefined): ((row: Row) => string | null) => {
    if (!column) return () => null;
    const at = indexOf(column);
    const skip = column.kind === 'bytes' ? HEX_MARK : 0;
    let last = '';
    return (row) => {
      const start = row.start(at);
      if (start < 0) return start === NULL ? null : missing(column.name);
      const end = row.end(at);
      // Types seldom change from one row to the next.
      return spells(row.bytes, start + skip, end, last) ? last : (last = row.bytes.toString('utf8', start + skip, end));
    };
  };
  const [ref, id, aggregate, key, type, headers, publishedAt] = (
    ['ref', 'id', 'aggregate', 'key', 'type', 'headers', 'publishedAt'] as const
  ).map((role) => textOf(mapping[role]));
  const payloads = mapping.payloads.map((column) => ({ column, at: indexOf(column), hex: textOf(column) }));
  const payloadOf = (row: Row): Buffer | null => {
    for (const { column, at, hex } of payloads) {
      if (row.start(at) === NULL) continue;
      return column.kind === 'bytes' ? Buffer.from(hex(row)!, 'hex') : (row.slice(at) ?? missing(column.name));
    }
    return null;
  };

  return (row) => {
    if (publishedAt!(row) !== null) return undefined;
    const rowRef = ref!(row)!;
    return {
      ref: rowRef,
      id: id!(row) ?? rowRef,
      aggregate: aggregate!(row) ?? '',
      key: key!(row),
      type: type!(row) ?? '',
      payload: payloadOf(row),
      headers: parseHeaders(headers!(row)),
    };
  };
}

function spells(bytes: Buffer, start: number, end: number, text: string): boolean {
  if (end - start !== text.length) return false;
  for (let at = text.length - 1; at >= 0; at--) {
    const byte = bytes[start + at]!;
    if (byte > 127 || byte !== text.charCodeAt(at)) return false;
  }
  return true;
}
