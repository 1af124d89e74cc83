import type { Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import { ByteWriter, Literal } from '../byte-writer.ts';
import type { Serializer } from '../messages/message.ts';
import { writeBytes, writeLong } from './binary.ts';
import { FRAME, keyFields, ORIGIN, rowFields, type SchemaIds } from './schema.ts';

/** Writes what `keySchema` and `valueSchema` describe. `name` is the topic prefix. */
export function avroSerializer(name: string, table: Table, ids: SchemaIds): Serializer {
  const [fields, keyParts] = [rowFields(table), keyFields(table)];
  const [keyFrame, valueFrame] = [frame(ids.key ?? 0), frame(ids.value)];
  const texts = { connector: table.dialect, name, db: table.database, schema: table.schema, table: table.name };
  const scratch = new ByteWriter();
  for (const field of ORIGIN) writeBytes(scratch, Buffer.from(texts[field]));
  const origin = new Literal(scratch.contents());

  function writeRow(out: ByteWriter, row: Row | undefined): void {
    writeLong(out, row ? 1 : 0);
    for (let at = 0; row && at < fields.length; at++) fields[at]!.write(out, row.bytes, row.start(at), row.end(at));
  }

  return {
    key(out, row) {
      out.literal(keyFrame);
      for (let part = 0; part < keyParts.length; part++) {
        keyParts[part]!.write(out, row.bytes, row.start(table.key[part]!), row.end(table.key[part]!));
      }
    },
    value(out, { op, before, after, change: { transaction }, now }) {
      out.literal(valueFrame);
      writeRow(out, before);
      writeRow(out, after);
      out.literal(origin);
      writeLong(out, transaction.id ? 1 : 0);
      if (transaction.id) writeAscii(out, transaction.id);
      writeLong(out, transaction.time);
      writeAscii(out, op);
      writeLong(out, now);
    },
  };
}

function frame(id: number): Literal {
  const bytes = Buffer.alloc(FRAME.size, FRAME.magic);
  bytes.writeInt32BE(id, 1);
  return new Literal(bytes);
}

function writeAscii(out: ByteWriter, text: string): void {
  writeLong(out, text.length);
  out.ascii(text);
}
