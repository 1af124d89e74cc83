import type { Table } from '../../change/table.ts';
import { QUOTE } from '../ascii.ts';
import { Literal, type ByteWriter } from '../byte-writer.ts';
import { constant, datum, steady, struct, type Datum, type EventWriter } from '../connect/datum.ts';
import { logical, optional, type Schema } from '../connect/schema.ts';
import { writeText } from '../json/write-string.ts';
import { NULL_TEXT } from '../json/write-value.ts';
import { Numeral } from './numeral.ts';

/** What `source.version` says: the Debezium release whose layout this is, and who wrote it. */
const SOURCE_VERSION = '3.7.1.Tailrace';

export const STRING: Schema = { type: 'string' };
export const INT64: Schema = { type: 'int64' };

const SNAPSHOT: Schema = {
  ...logical('string', 'data.Enum', {
    allowed: 'true,first,first_in_data_collection,last_in_data_collection,last,false,incremental',
  }),
  optional: true,
  default: '"false"',
};

const position = new Numeral();
const commitTime = new Numeral();
const writeOffset: EventWriter = (out, { change }) => position.write(out, change.offset);
/** The rows of one binlog event share their offset, as do those of a copy. */
const writeSharedOffset = steady((out, event) => writeOffset(out, event), 'offset');
export const writeCommitMicros: EventWriter = steady((out, { change }) =>
  commitTime.write(out, change.transaction.time),
);
export const writeCommitMillis: EventWriter = steady((out, { change }) =>
  commitTime.writeMillis(out, change.transaction.time),
);

const writeNanos = steady((out, { change: { transaction } }) => {
  commitTime.write(out, transaction.time);
  if (transaction.time !== 0) out.ascii('000');
});

/** The envelope's `source`. `name` is the topic prefix. */
export function sourceBlock(name: string, table: Table, snapshot: 'true' | 'false' | null): Datum {
  const isPostgres = table.dialect === 'postgresql';
  const offset = isPostgres && snapshot !== 'true' ? writeOffset : writeSharedOffset;
  const fields = {
    version: constant(STRING, SOURCE_VERSION),
    connector: constant(STRING, table.dialect),
    name: constant(STRING, name),
    ts_ms: datum(INT64, writeCommitMillis),
    snapshot: constant(SNAPSHOT, snapshot),
    db: constant(STRING, isPostgres ? table.database : table.schema),
    sequence: isPostgres
      ? datum(optional(STRING), '"[', writePreviousCommit, ',\\"', offset, '\\"]"')
      : constant(optional(STRING), null),
    ts_us: datum(optional(INT64), writeCommitMicros),
    ts_ns: datum(optional(INT64), writeNanos),
    ...(isPostgres ? postgresFields(table, offset) : binlogFields(table, offset)),
  };
  return struct({ name: `io.debezium.connector.${table.dialect}.Source`, version: 1 }, Object.entries(fields));
}

const ESCAPED_QUOTE = new Literal('\\"');

const writePreviousCommit = steady((out, { change: { transaction } }) => {
  if (transaction.previous === undefined) return out.literal(NULL_TEXT);
  out.literal(ESCAPED_QUOTE);
  out.integer(transaction.previous);
  out.literal(ESCAPED_QUOTE);
});

function postgresFields(table: Table, offset: EventWriter): Record<string, Datum> {
  return {
    schema: constant(STRING, table.schema),
    // Logical messages come in a table with no schema.
    table: constant(STRING, table.schema && table.name),
    txId: datum(
      optional(INT64),
      steady((out, { change }) => out.ascii(change.transaction.id || 'null')),
    ),
    lsn: datum(optional(INT64), offset),
    xmin: constant(optional(INT64), null),
    origin: datum(
      optional(STRING),
      steady((out, { change: { transaction } }) => {
        if (transaction.origin) writeText(out, transaction.origin.name);
        else out.literal(NULL_TEXT);
      }, 'origin'),
    ),
    origin_lsn: datum(
      optional(INT64),
      steady((out, { change }) => out.ascii(change.transaction.origin?.lsn ?? 'null'), 'origin'),
    ),
  };
}

function binlogFields(table: Table, offset: EventWriter): Record<string, Datum> {
  let file = { name: '', json: new Literal('""') };
  return {
    table: constant(optional(STRING), table.name),
    server_id: datum(
      INT64,
      steady((out, { change }) => out.integer(change.transaction.binlog?.serverId ?? 0)),
    ),
    gtid: datum(
      optional(STRING),
      steady((out, { change }) => writeGtid(out, change.transaction.id)),
    ),
    file: datum(
      STRING,
      steady((out, { change }) => {
        const name = change.transaction.binlog?.file ?? '';
        if (name !== file.name) file = { name, json: new Literal(JSON.stringify(name)) };
        out.literal(file.json);
      }),
    ),
    pos: datum(INT64, offset),
    row: datum({ type: 'int32' }, (out, { change }) => out.integer(change.rowInEvent ?? 0)),
    thread: datum(
      optional(INT64),
      steady((out, { change: { transaction } }) => {
        if (transaction.binlog?.thread === undefined) out.literal(NULL_TEXT);
        else out.integer(transaction.binlog.thread);
      }),
    ),
    query: constant(optional(STRING), null),
  };
}

function writeGtid(out: ByteWriter, gtid: string): void {
  if (gtid === '') return out.literal(NULL_TEXT);
  out.byte(QUOTE);
  out.ascii(gtid);
  out.byte(QUOTE);
}
