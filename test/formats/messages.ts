import type { Change, Transaction } from '../../src/change/change.ts';
import { Row, type Cell } from '../../src/change/row.ts';
import type { ColumnType, Table } from '../../src/change/table.ts';
import { ByteWriter } from '../../src/formats/byte-writer.ts';
import { createEncoder } from '../../src/formats/messages/encoder.ts';
import type { Outlet } from '../../src/formats/messages/message.ts';
import { messageOptions } from '../../src/formats/messages/options.ts';

export interface Message {
  topic: string;
  key: Buffer | null;
  value: Buffer | null;
  headers: Record<string, string | null>;
}

export const INTEGER: ColumnType = { kind: 'integer', bits: 64 };
export const TEXT: ColumnType = { kind: 'text' };
export const TRANSACTION: Transaction = { id: '7', commit: '900', time: 1_700_000_000_123_456, previous: 800 };

/** Its first column is its key. */
export function tableOf(types: Record<string, ColumnType>, more: Partial<Table> = {}): Table {
  const columns = Object.entries(types).map(([name, type], at) => {
    return { name, id: name, type, nativeType: type.kind, builtIn: true, nullable: at > 0, generated: false };
  });
  return {
    dialect: 'postgresql',
    database: 'db',
    schema: 'public',
    name: 't',
    columns,
    key: [0],
    oldRow: 'key',
    ...more,
  };
}

export function changeOf(
  table: Table,
  before: Cell[] | undefined,
  after: Cell[] | undefined,
  more: Partial<Change> = {},
): Change {
  const op = before ? (after ? 'update' : 'delete') : after ? 'insert' : 'truncate';
  const rows = { before: before && Row.of(before), after: after && Row.of(after) };
  return { op, table, ...rows, transaction: TRANSACTION, ordinal: 3, offset: 850, ...more };
}

/** The messages that a Kafka sink with these options would send. */
export function encode(changes: Change[], options: object = {}) {
  const messages: Message[] = [];
  let fields: [string, ByteWriter | null][] = [];
  const field = (name: string, hasValue: boolean) => {
    const writer = new ByteWriter(16);
    fields.push([name, hasValue ? writer : null]);
    return writer;
  };
  const outlet: Outlet = {
    begin(topic, key, hasValue) {
      messages.push({ topic, key: key ? Buffer.from(key.contents()) : null, value: null, headers: {} });
      fields = [];
      return field('', hasValue);
    },
    header: (name, hasValue) => field(name.bytes.toString(), hasValue),
    end() {
      const [value, ...headers] = fields.map(([name, writer]) => [name, writer?.contents() ?? null] as const);
      messages.at(-1)!.value = value![1];
      messages.at(-1)!.headers = Object.fromEntries(headers.map(([name, bytes]) => [name, bytes?.toString() ?? null]));
    },
  };
  createEncoder('shop', messageOptions.parse(options)).encode(changes, outlet);
  return messages;
}

export const cellsOf = (row: Row | undefined) => row && Array.from({ length: row.width }, (_, at) => row.text(at));
