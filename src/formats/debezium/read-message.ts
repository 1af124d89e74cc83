import * as z from 'zod';
import { TailraceError } from '../../change/error.ts';
import { Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import { COMMA } from '../ascii.ts';
import type { Schema } from '../connect/schema.ts';
import { JsonScanner } from '../json/scanner.ts';
import { createDecoder, type Decoder, type Envelope } from '../messages/decoder.ts';
import { isPlaceholder, mayHavePlaceholder } from './placeholder.ts';
import { fieldType } from './read-value.ts';

export interface DebeziumMessage extends Envelope {
  /** The same object for as long as the message's schema is the same. */
  readonly table: Table;
}

interface Layout {
  readonly table: Table;
  readonly decoder: Decoder;
}

const SCHEMA = Buffer.from('{"schema":{');
const PAYLOAD = Buffer.from('"payload":');
const MAX_LAYOUTS = 4096;

const leaf = z.looseObject({
  type: z.string(),
  name: z.string().optional(),
  parameters: z.record(z.string(), z.string()).optional(),
});
const column = leaf.extend({ field: z.string(), items: leaf.optional() });
const struct = leaf.extend({ fields: z.array(column.extend({ fields: z.array(column).optional() })).optional() });
const origin = z.object({
  source: z.object({
    connector: z.enum(['postgresql', 'mysql', 'mariadb']),
    db: z.string(),
    schema: z.string().optional(),
    table: z.string(),
  }),
});

export function hasSchema(value: Buffer): boolean {
  return new JsonScanner(value).acceptBytes(SCHEMA);
}

/** Reads Debezium's change events by their embedded schemas. Its other records, such as heartbeats, give undefined. */
export function debeziumReader(): (key: Buffer | null, value: Buffer) => DebeziumMessage | undefined {
  const layouts = new Map<string, Layout | undefined>();
  // All that comes before a payload. Comparing it costs far less than finding its end again.
  let head: Buffer | undefined;
  let headText = '';

  return (key, value) => {
    if (!head || value.length < head.length || head.compare(value, 0, head.length) !== 0) {
      head = Buffer.from(value.subarray(0, payloadStart(value)));
      headText = head.toString('latin1');
    }
    const payload = value.subarray(head.length);
    let layout = layouts.get(headText);
    if (!layout && !layouts.has(headText)) {
      layout = layoutOf(key, value);
      if (layouts.size === MAX_LAYOUTS) layouts.clear();
      // A truncate has no key, whether or not its table has.
      if (key || layout?.decoder.value(payload).op !== 'truncate') layouts.set(headText, layout);
    }
    if (!layout) return undefined;
    const { table, decoder } = layout;
    const { op, before, after, time } = decoder.value(payload);
    const hasPlaceholder = after && op !== 'read' && mayHavePlaceholder(payload);
    return {
      table,
      op,
      // Unless the replica identity is full, the rest of an old row is made up, and nothing tells which it is.
      before: before && table.oldRow === 'key' ? only(before, (index) => table.key.includes(index)) : before,
      after: hasPlaceholder ? only(after, (index) => !isPlaceholder(after.text(index))) : after,
      time,
    };
  };
}

/** The row with its other cells unsent. */
function only(row: Row, keeps: (index: number) => boolean): Row {
  return Row.of(Array.from({ length: row.width }, (_, index) => (keeps(index) ? row.slice(index) : undefined)));
}

function payloadStart(message: Buffer): number {
  if (!hasSchema(message)) {
    throw new TailraceError(
      'undecodable',
      'A message has no schema, so nothing tells a date or a decimal from a number or a string.',
      {
        remedy: 'Have Debezium write JSON with schemas.enable=true, or read the database itself.',
      },
    );
  }
  const json = new JsonScanner(message, SCHEMA.length - 1);
  json.skip();
  json.expect(COMMA);
  return json.acceptBytes(PAYLOAD) ? json.at : json.fail('a payload');
}

/** Only names and types are taken from this, so `JSON.parse` rounds nothing that counts. */
function parsed<Shape>(message: Buffer, member: 'schema' | 'payload', shape: z.ZodType<Shape>): Shape {
  try {
    return shape.parse((JSON.parse(message.toString()) as Record<string, unknown>)[member]);
  } catch {
    throw new TailraceError('undecodable', `A message's ${member} is not one that Debezium writes.`);
  }
}

function layoutOf(key: Buffer | null, value: Buffer): Layout | undefined {
  const envelope = parsed(value, 'schema', struct) as Schema;
  if (envelope.name?.startsWith('io.debezium.connector.')) return undefined;
  const fields = envelope.fields?.find(({ field }) => field === 'after')?.fields;
  if (!fields) {
    throw new TailraceError('undecodable', 'A message is no change event: it has no "after".', {
      remedy: 'Read topics that Debezium writes with no transform on their values.',
    });
  }
  const { source } = parsed(value, 'payload', origin);
  const types = fields.map(fieldType);
  const keyFields = key ? keyNames(key) : [];
  const table: Table = {
    dialect: source.connector,
    database: source.db,
    schema: source.schema ?? source.db,
    name: source.table,
    columns: fields.map(({ field, optional }, index) => {
      const { type, nativeType } = types[index]!;
      // The names of types are PostgreSQL's, whatever the source.
      const builtIn = source.connector === 'postgresql';
      return { name: field, id: field, type, nativeType, builtIn, nullable: optional === true, generated: false };
    }),
    key: keyFields.map((name) => fields.findIndex(({ field }) => field === name)),
    oldRow: source.connector === 'postgresql' && key ? 'key' : 'whole',
  };
  if (table.key.includes(-1)) {
    throw new TailraceError('undecodable', `The key of ${table.schema}.${table.name} has a field that its rows lack.`);
  }
  return { table, decoder: createDecoder(table, { readerOf: (_, index) => types[index]!.read }) };
}

function keyNames(key: Buffer): string[] {
  if (hasSchema(key)) return (parsed(key, 'schema', struct).fields ?? []).map(({ field }) => field);
  const names: string[] = [];
  const json = new JsonScanner(key);
  json.members((name) => {
    names.push(name);
    json.skip();
  });
  return names;
}
