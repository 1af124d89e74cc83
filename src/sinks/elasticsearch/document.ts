import { columnOf } from '../../change/column-of.ts';
import { TailraceError } from '../../change/error.ts';
import { keyOf, keyRow } from '../../change/key.ts';
import { NULL, type Row } from '../../change/row.ts';
import { qualifiedName, type Column, type Table } from '../../change/table.ts';
import { parseArray, printArray } from '../../formats/array-literal.ts';
import { OPEN_BRACKET } from '../../formats/ascii.ts';
import { rowReader, type RowReader } from '../../formats/json/read-row.ts';
import { plainReader, type ValueReader } from '../../formats/json/read-value.ts';
import type { JsonScanner } from '../../formats/json/scanner.ts';
import { plainMembers, rowWriter, type RowWriter } from '../../formats/json/write-row.ts';
import { arrayWriter, plainWriter, type ValueWriter } from '../../formats/json/write-value.ts';
import { elementType } from '../../formats/plain-row.ts';
import { documentId, keyOfId } from './document-id.ts';
import { embeddedWriter, readEmbedded } from './embedded-json.ts';

interface Codec {
  readonly write: ValueWriter;
  readonly read: ValueReader;
}

/** The rows of one table layout as documents, and back. Values are plain JSON. */
export class Documents {
  readonly table: Table;
  readonly embedded: ReadonlySet<string>;
  readonly write: RowWriter;
  readonly #read: RowReader;

  constructor(table: Table, embedded: readonly string[]) {
    this.table = table;
    this.embedded = new Set(embedded.map((name) => table.columns[columnOf(table, name)]!.name));
    const codecOf = (column: Column): Codec =>
      this.embedded.has(column.name)
        ? { write: embeddedWriter(table, column), read: readEmbedded }
        : plainCodec(column);
    this.write = rowWriter(plainMembers(table, (column) => codecOf(column).write));
    this.#read = rowReader(table, { lenient: true, readerOf: (column) => codecOf(column).read });
  }

  /** Passes a hit of a search. A document whose key is not that of its id reads as the id's key, and nothing else. */
  readonly readHit = (json: JsonScanner): Row => {
    const { table } = this;
    let id = '';
    let row = undefined as Row | undefined;
    json.members((name) => {
      if (name === '_id') id = json.string();
      else if (name === '_source') row = this.#read(json);
      else json.skip();
    });
    if (row && table.key.every((at) => row!.start(at) >= 0) && documentId(keyOf(table, row)) === id) return row;
    const key = keyOfId(table, id);
    if (key === undefined) {
      const message = `The index of ${qualifiedName(table)} holds a document whose id, ${id}, is no key of that table.`;
      throw new TailraceError('setup', message, {
        remedy: 'Delete it, or replace the index: tailrace backfill --rebuild.',
      });
    }
    const bare = keyRow(table, key);
    table.columns.forEach((_, at) => table.key.includes(at) || bare.set(at, NULL));
    return bare;
  };
}

/** A field cannot be a list in one document and an object in the next, so an array's odd bounds stand beside it. */
function plainCodec({ name, type }: Column): Codec {
  const readPlain = plainReader(type);
  if (type.kind !== 'array') return { write: plainWriter(type), read: readPlain };
  const writeValues = arrayWriter(type.delimiter, plainWriter(elementType(type)), false);
  const label = Buffer.from(`,${JSON.stringify(`${name}_lower_bounds`)}:`);
  return {
    write(out, source, start, end) {
      writeValues(out, source, start, end);
      if (source[start] !== OPEN_BRACKET) return;
      out.copy(label);
      out.ascii(JSON.stringify(parseArray(source.toString('utf8', start, end), type.delimiter, String).lowerBounds));
    },
    read(json, out) {
      const start = out.length;
      readPlain(json, out);
      if (!json.acceptBytes(label)) return;
      const { values } = parseArray(out.bytes.toString('utf8', start, out.length), type.delimiter, String);
      out.length = start;
      out.text(printArray({ values, lowerBounds: json.items(() => Number(json.scalar())) }, type.delimiter));
    },
  };
}
