import type { Table } from '../../change/table.ts';
import { Literal } from '../byte-writer.ts';
import { constant, datum, struct, type Datum } from '../connect/datum.ts';
import { optional } from '../connect/schema.ts';
import { writeNow } from '../messages/envelope.ts';
import { INT64, STRING } from '../messages/source-block.ts';
import type { Draft } from './draft.ts';
import type { DebeziumOptions } from './options.ts';
import { binaryCodec } from './types/binary.ts';
import { stringCodec, type Codec } from './types/codec.ts';

export const MESSAGE_VALUE = 'io.debezium.connector.postgresql.MessageValue';

/** One of the structs that Debezium's connectors define, such as `common.Heartbeat`. */
export function connectorStruct(name: string, fields: Readonly<Record<string, Datum>>): Datum {
  return struct({ name: `io.debezium.connector.${name}`, version: 1 }, Object.entries(fields));
}

export function heartbeatDraft(prefix: string, options: DebeziumOptions): Draft {
  return {
    topic: options.heartbeat_topic ?? `__debezium-heartbeat${options.topic_delimiter}${prefix}`,
    key: connectorStruct('common.ServerNameKey', { serverName: constant(STRING, prefix) }),
    value: connectorStruct('common.Heartbeat', { ts_ms: datum(INT64, writeNow) }),
    headers: [],
    place: () => ({ partition: 0 }),
  };
}

/** Whether its "rows" are what `pg_logical_emit_message` wrote: a prefix, then the content. */
export function isMessageTable(table: Table): boolean {
  return table.schema === '';
}

export function messageDraft(topicPrefix: string, options: DebeziumOptions, source: Datum, transaction: Datum): Draft {
  const cell = (column: number, { schema, write }: Codec): Datum =>
    datum(optional(schema), { side: 'after', column, write, absent: new Literal('null') });
  const prefix = cell(0, stringCodec());
  const message = connectorStruct('postgresql.Message', { prefix, content: cell(1, binaryCodec(options)) });
  const now = datum(optional(INT64), writeNow);
  return {
    topic: `${topicPrefix}.message`,
    key: connectorStruct('postgresql.MessageKey', { prefix }),
    value: connectorStruct('postgresql.MessageValue', {
      op: constant(STRING, 'm'),
      ts_ms: now,
      source,
      transaction,
      message,
    }),
    headers: [],
  };
}
