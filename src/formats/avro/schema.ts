import type { Column, Table } from '../../change/table.ts';
import { fieldCodec, type AvroSchema, type FieldCodec } from './codec.ts';
import { typeCodec } from './column-type.ts';

/** A registry's ids for one layout's schemas. A table with no key has no key schema. */
export interface SchemaIds {
  readonly key?: number | undefined;
  readonly value: number;
}

/** Confluent's wire format starts with this byte, and the schema's id in four more. */
export const FRAME = { magic: 0, size: 5 } as const;

/** The texts with which an envelope's `source` starts. */
export const ORIGIN = ['connector', 'name', 'db', 'schema', 'table'] as const;

/** Every column may be null here, since an old row often has nothing but its key. */
export function rowFields({ columns }: Table): FieldCodec[] {
  return columns.map(({ type }) => fieldCodec(typeCodec(type), true));
}

export function keyFields({ columns, key }: Table): FieldCodec[] {
  return key.map((at) => fieldCodec(typeCodec(columns[at]!.type), false));
}

export function keySchema(table: Table, topic: string): AvroSchema {
  const names = fieldNames(table.key.map((at) => table.columns[at]!));
  const fields = keyFields(table).map(({ schema }, at) => ({ ...names[at], type: schema }));
  return { type: 'record', name: 'Key', namespace: namespaceOf(topic), fields };
}

export function valueSchema(table: Table, topic: string): AvroSchema {
  const names = fieldNames(table.columns);
  const row = rowFields(table).map(({ schema }, at) => ({ ...names[at], type: schema, default: null }));
  const source = [
    ...ORIGIN.map((name) => ({ name, type: 'string' })),
    { name: 'txId', type: ['null', 'string'], default: null },
    { name: 'ts_us', type: { type: 'long', logicalType: 'timestamp-micros' } },
  ];
  const fields = [
    { name: 'before', type: ['null', { type: 'record', name: 'Value', fields: row }], default: null },
    { name: 'after', type: ['null', 'Value'], default: null },
    { name: 'source', type: { type: 'record', name: 'Source', fields: source } },
    { name: 'op', type: 'string' },
    { name: 'ts_ms', type: { type: 'long', logicalType: 'timestamp-millis' } },
  ];
  return { type: 'record', name: 'Envelope', namespace: namespaceOf(topic), fields };
}

/** The columns to blame if a registry refuses a layout: those whose Avro type changed, or else those that came or went. */
export function changedColumns(previous: Table, table: Table): string[] {
  const typesOf = (layout: Table): Map<string, string> =>
    new Map(rowFields(layout).map(({ schema }, at) => [layout.columns[at]!.name, JSON.stringify(schema)]));
  const [old, now] = [typesOf(previous), typesOf(table)];
  const changed = [...new Set([...old.keys(), ...now.keys()])].filter((name) => old.get(name) !== now.get(name));
  const retyped = changed.filter((name) => old.has(name) && now.has(name));
  return retyped.length > 0 ? retyped : changed;
}

function legalName(name: string): string {
  return name.replaceAll(/\W/g, '_').replace(/^(?=\d|$)/, '_');
}

function namespaceOf(topic: string): string {
  return topic.split('.').map(legalName).join('.');
}

/** A name that Avro does not allow is made legal and unique, and kept in the field's `doc`. */
function fieldNames(columns: readonly Column[]): { name: string; doc?: string }[] {
  const taken = new Set(columns.map(({ name }) => name));
  return columns.map(({ name }) => {
    let legal = legalName(name);
    if (legal === name) return { name };
    while (taken.has(legal)) legal += '_';
    taken.add(legal);
    return { name: legal, doc: name };
  });
}
