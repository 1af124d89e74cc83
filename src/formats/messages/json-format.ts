import type { Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import { Literal, type ByteWriter } from '../byte-writer.ts';
import { plainMembers, rowWriter, type RowWriter } from '../json/write-row.ts';
import { NULL_TEXT } from '../json/write-value.ts';
import type { Format, Op } from './message.ts';
import { sourceWriter, type EventWriter } from './source-block.ts';

const BEFORE = new Literal('{"before":');
const AFTER = new Literal(',"after":');
const SOURCE = new Literal(',"source":');

/** Debezium's key and envelope, with plain values and no embedded schemas. `name` is the topic prefix. */
export function jsonFormat(name: string): Format {
  return (table) => ({
    key: plainKeyWriter(table),
    value: envelopeWriter(name, table, rowWriter(plainMembers(table))),
  });
}

export function plainKeyWriter(table: Table): RowWriter {
  const members = plainMembers(table);
  return rowWriter(table.key.map((column) => members[column]!));
}

export function envelopeWriter(name: string, table: Table, writeRow: RowWriter): EventWriter {
  const writeSource = sourceWriter(name, table);
  const writeImage = (out: ByteWriter, row: Row | undefined): void =>
    row ? writeRow(out, row) : out.literal(NULL_TEXT);
  return (out, event) => {
    out.literal(BEFORE);
    writeImage(out, event.before);
    out.literal(AFTER);
    writeImage(out, event.after);
    out.literal(SOURCE);
    writeSource(out, event);
    out.literal(ending(event.op, event.now));
  };
}

const endings = new Map<Op, Literal>();
let endingsTime = 0;

/** The rest of an envelope, which is the same for a millisecond. */
function ending(op: Op, now: number): Literal {
  if (now !== endingsTime) endings.clear();
  endingsTime = now;
  let text = endings.get(op);
  if (!text) {
    text = new Literal(`,"transaction":null,"op":"${op}","ts_ms":${now},"ts_us":${now}000,"ts_ns":${now}000000}`);
    endings.set(op, text);
  }
  return text;
}
