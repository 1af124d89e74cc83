import type { Table } from '../../change/table.ts';
import { compile, constant, datum, type Datum, type EventWriter } from '../connect/datum.ts';
import { plainMembers, rowWriter, type RowWriter } from '../json/write-row.ts';
import { NULL_TEXT } from '../json/write-value.ts';
import { envelope, NO_TRANSACTION } from './envelope.ts';
import type { Format, Op } from './message.ts';
import { sourceBlock } from './source-block.ts';

const NO_IMAGE = constant({ type: 'struct' }, null);

/** Debezium's key and envelope, with plain values and no embedded schemas. `name` is the topic prefix. */
export function jsonFormat(name: string): Format {
  return (table, topic) => {
    const writeRow = rowWriter(plainMembers(table));
    const image = (side: 'before' | 'after'): Datum =>
      datum({ type: 'struct' }, (out, event) => {
        const row = side === 'after' ? event.after : event.before;
        if (row) writeRow(out, row);
        else out.literal(NULL_TEXT);
      });
    const writers: Partial<Record<Op, EventWriter>> = {};
    const plan = (op: Op): EventWriter => {
      const source = sourceBlock(name, table, op === 'r' ? 'true' : 'false');
      const parts = {
        before: op === 'u' || op === 'd' ? image('before') : NO_IMAGE,
        after: image('after'),
        source,
        transaction: NO_TRANSACTION,
      };
      return compile(envelope(topic, op, parts).json);
    };
    return {
      key: plainKeyWriter(table),
      value: (out, event) => (writers[event.op] ??= plan(event.op))(out, event),
    };
  };
}

export function plainKeyWriter(table: Table): RowWriter {
  const members = plainMembers(table);
  return rowWriter(table.key.map((column) => members[column]!));
}
