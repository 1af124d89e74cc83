import type { Operation } from '../../change/change.ts';
import { NULL, Row, UNSENT } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import type { ByteWriter } from '../byte-writer.ts';
import { cellSlab } from '../cell-slab.ts';
import type { Decoder } from '../messages/decoder.ts';
import { OPS } from '../messages/message.ts';
import { AvroInput } from './binary.ts';
import { FRAME, keyFields, ORIGIN, rowFields, type SchemaIds } from './schema.ts';

const OPERATIONS = new Map(Object.entries(OPS).map(([op, letter]) => [letter.charCodeAt(0), op as Operation]));

/** The id of a message's schema. */
export function schemaIdOf(message: Buffer): number | undefined {
  return message.length >= FRAME.size && message[0] === FRAME.magic ? message.readInt32BE(1) : undefined;
}

/** The inverse of `avroSerializer`. */
export function avroDecoder(table: Table, ids: SchemaIds): Decoder {
  const { columns } = table;
  const [fields, keyParts] = [rowFields(table), keyFields(table)];
  const starts = new Int32Array(columns.length);
  const ends = new Int32Array(columns.length);
  // Avro has one null for both, so the layout must tell which columns an old row was sent with.
  const oldNulls = columns.map(({ generated }) => (table.oldRow === 'whole' && !generated ? NULL : UNSENT));

  function finish(input: AvroInput, cells: ByteWriter): Row {
    const row = new Row(cells.bytes, columns.length);
    for (let at = 0; at < columns.length; at++) row.set(at, starts[at]!, starts[at]! < 0 ? starts[at] : ends[at]);
    for (const at of table.key) if (starts[at]! < 0) input.fail('every column of the key');
    return row;
  }

  function readRow(input: AvroInput, missing: number | undefined): Row | undefined {
    if (!isPresent(input)) return undefined;
    const cells = cellSlab();
    for (let at = 0; at < fields.length; at++) {
      const start = fields[at]!.read(input, cells);
      starts[at] = start < 0 ? (missing ?? oldNulls[at]!) : start;
      ends[at] = cells.length;
    }
    return finish(input, cells);
  }

  return {
    key(bytes) {
      const input = open(bytes, ids.key);
      const cells = cellSlab();
      starts.fill(UNSENT);
      table.key.forEach((at, part) => {
        starts[at] = keyParts[part]!.read(input, cells);
        ends[at] = cells.length;
      });
      return finish(input, cells);
    },
    value(bytes, missing = NULL) {
      const input = open(bytes, ids.value);
      const before = readRow(input, undefined);
      const after = readRow(input, missing);
      for (let left: number = ORIGIN.length; left > 0; left--) input.skipBytes();
      if (isPresent(input)) input.skipBytes();
      const time = Number(input.long());
      const op = OPERATIONS.get(bytes[input.skipBytes()]!) ?? input.fail('a known op');
      if (op !== 'truncate' && !(op === 'delete' ? before : after)) input.fail('an envelope with a row');
      return { op, before, after, time };
    },
  };
}

function open(message: Buffer, id: number | undefined): AvroInput {
  const input = new AvroInput(message);
  if (id === undefined || schemaIdOf(message) !== id) input.fail(`schema id ${id}`);
  input.skip(FRAME.size);
  return input;
}

/** Reads the branch of a union of null and one type. */
function isPresent(input: AvroInput): boolean {
  const branch = input.int();
  return branch === 1 || (branch !== 0 && input.fail("a union's branch"));
}
