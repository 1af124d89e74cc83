import type { Table } from '../../change/table.ts';
import { QUOTE } from '../ascii.ts';
import { Literal, type ByteWriter } from '../byte-writer.ts';
import { NULL_TEXT } from '../json/write-value.ts';
import type { Event } from './message.ts';
import { commitTime, Numeral } from './numeral.ts';

export type EventWriter = (out: ByteWriter, event: Event) => void;

/** What `source.version` says: the Debezium release whose layout this is, and who wrote it. */
export const SOURCE_VERSION = '3.7.1.Tailrace';

const json = JSON.stringify;
const NANOS = new Literal(',"ts_ns":');
const position = new Numeral();

/** Writes the envelope's `source` object. `name` is the topic prefix. */
export function sourceWriter(name: string, table: Table): EventWriter {
  const head = new Literal(
    `{"version":"${SOURCE_VERSION}","connector":"${table.dialect}","name":${json(name)},"ts_ms":`,
  );
  const writeRest = table.dialect === 'postgresql' ? postgresWriter(table) : binlogWriter(table);
  return (out, event) => {
    out.literal(head);
    commitTime.writeMillis(out, event.change.transaction.time);
    writeRest(out, event);
  };
}

function postgresWriter(table: Table): EventWriter {
  const sequence = (snapshot: boolean, previous: string): Literal =>
    new Literal(`,"snapshot":"${snapshot}","db":${json(table.database)},"sequence":"[${previous}\\"`);
  const [copied, first, later] = [sequence(true, 'null,'), sequence(false, 'null,'), sequence(false, '\\"')];
  const between = new Literal('\\",\\"');
  const micros = new Literal('\\"]","ts_us":');
  const names = new Literal(`000,"schema":${json(table.schema)},"table":${json(table.name)},"txId":`);
  const lsn = new Literal(',"lsn":');
  const tail = new Literal(',"xmin":null,"origin":null,"origin_lsn":null}');

  return (out, { op, change: { transaction, offset } }) => {
    if (transaction.previous === undefined) out.literal(op === 'r' ? copied : first);
    else {
      out.literal(later);
      out.ascii(transaction.previous);
      out.literal(between);
    }
    position.write(out, offset);
    out.literal(micros);
    writeFineTimes(out, transaction.time);
    out.literal(names);
    if (transaction.id === '') out.literal(NULL_TEXT);
    else out.ascii(transaction.id);
    out.literal(lsn);
    position.write(out, offset);
    out.literal(tail);
  };
}

function binlogWriter(table: Table): EventWriter {
  const micros = (snapshot: boolean): Literal =>
    new Literal(`,"snapshot":"${snapshot}","db":${json(table.schema)},"sequence":null,"ts_us":`);
  const [copied, streamed] = [micros(true), micros(false)];
  const names = new Literal(`000,"table":${json(table.name)},"server_id":`);
  const [gtid, row, thread] = [new Literal(',"gtid":'), new Literal(',"row":'), new Literal(',"thread":')];
  const tail = new Literal(',"query":null}');
  let file: { name: string; text: Literal } | undefined;

  return (out, { op, change: { transaction, offset, rowInEvent } }) => {
    const { binlog } = transaction;
    out.literal(op === 'r' ? copied : streamed);
    writeFineTimes(out, transaction.time);
    out.literal(names);
    out.integer(binlog?.serverId ?? 0);
    out.literal(gtid);
    if (transaction.id === '') out.literal(NULL_TEXT);
    else {
      out.byte(QUOTE);
      out.ascii(transaction.id);
      out.byte(QUOTE);
    }
    const name = binlog?.file ?? '';
    if (file?.name !== name) file = { name, text: new Literal(`,"file":${json(name)},"pos":`) };
    out.literal(file.text);
    position.write(out, offset);
    out.literal(row);
    out.integer(rowInEvent ?? 0);
    out.literal(thread);
    if (binlog?.thread === undefined) out.literal(NULL_TEXT);
    else out.integer(binlog.thread);
    out.literal(tail);
  };
}

/** Writes all of `1700000000000000,"ts_ns":1700000000000000000` but the last three zeros. */
function writeFineTimes(out: ByteWriter, time: number): void {
  commitTime.write(out, time);
  out.literal(NANOS);
  // JSON allows no leading zeros.
  if (time === 0) out.ascii('0.');
  else commitTime.write(out, time);
}
