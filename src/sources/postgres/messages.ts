import { Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import { readLsn, type Lsn } from './position.ts';

/** What `pg_logical_emit_message` wrote. */
export interface LogicalMessage {
  readonly transactional: boolean;
  readonly lsn: Lsn;
  readonly prefix: string;
  readonly content: Buffer;
}

export function readMessage(bytes: Buffer, at: number): LogicalMessage {
  const prefixStart = at + 9;
  const prefixEnd = bytes.indexOf(0, prefixStart);
  const contentStart = prefixEnd + 5;
  return {
    transactional: bytes[at] === 1,
    lsn: readLsn(bytes, at + 1),
    prefix: bytes.toString('utf8', prefixStart, prefixEnd),
    content: bytes.subarray(contentStart, contentStart + bytes.readUInt32BE(prefixEnd + 1)),
  };
}

/** Messages travel as the rows of a table that has no schema, and of which there is no news. */
export function messageTable(database: string): Table {
  const plain = { builtIn: true, nullable: true, generated: false };
  return {
    dialect: 'postgresql',
    database,
    schema: '',
    name: 'message',
    columns: [
      { ...plain, name: 'prefix', id: '1', type: { kind: 'text' }, nativeType: 'text' },
      { ...plain, name: 'content', id: '2', type: { kind: 'bytes' }, nativeType: 'bytea' },
    ],
    key: [],
    oldRow: 'whole',
  };
}

export function messageRow({ prefix, content }: LogicalMessage): Row {
  return Row.of([prefix, `\\x${content.toString('hex')}`]);
}
