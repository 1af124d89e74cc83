import type { Change } from '../../change/change.ts';
import { keyOf } from '../../change/key.ts';
import { UNSENT, type Row } from '../../change/row.ts';
import type { Column, Table } from '../../change/table.ts';
import { ByteWriter } from '../../formats/byte-writer.ts';
import { writeCell } from '../../formats/tab-separated-cell.ts';
import { identifier, literal } from './client.ts';
import { cellWriter, type CellWriter } from './write-cell.ts';

const TAB = 0x09;

/** Buffers that have been sent. Left to the collector, several dead ones would pile up for each that is in use. */
const spares: ByteWriter[] = [];
const MAX_SPARES = 2;
const MAX_SPARE_BYTES = 20 << 20;

/** The INSERT that is being gathered for one table. Each row is the source's columns, then some of our own. */
export class Block {
  /** Columns that met a value that their type cannot hold. If there are any, the block must not be sent. */
  readonly misfits: Set<Column> = new Set();
  readonly #table: Table;
  readonly #writers: CellWriter[];
  readonly #statement: string;
  #out: ByteWriter | undefined;

  constructor(target: string, table: Table, types: readonly string[], ownColumns: readonly string[]) {
    const names = [...table.columns.map(({ name }) => name), ...ownColumns];
    this.#table = table;
    this.#writers = table.columns.map(({ type }, at) => cellWriter(type, types[at]!));
    this.#statement = `INSERT INTO ${target} (${names.map(identifier).join(', ')}) FORMAT TabSeparated\n`;
  }

  get size(): number {
    return this.#out?.length ?? 0;
  }

  /** Adds a row of the current state. */
  addState(row: Row, version: string, deleted: boolean): void {
    const out = this.#addCells(row);
    out.ascii(version);
    out.ascii(deleted ? '\t1\n' : '\t0\n');
  }

  /** Adds a row of the history. */
  addEvent(row: Row, version: string, op: string, { transaction, ordinal }: Change): void {
    const out = this.#addCells(row);
    const micros = String(transaction.time).padStart(16, '0');
    out.text(`${version}\t${op}\t${micros.slice(0, -6)}.${micros.slice(-6)}\t${transaction.commit}\t${ordinal}\t`);
    const key = Buffer.from(keyOf(this.#table, row));
    writeCell(out, key, 0, key.length);
    const unsent = this.#table.columns.filter((_, at) => row.start(at) === UNSENT).map(({ name }) => literal(name));
    out.text(`\t[${unsent.join().replaceAll('\t', '\\t').replaceAll('\n', '\\n')}]\n`);
  }

  /** Starts the next block. Returns what hands this one's request, if it has rows, to `send`. */
  take(send: (request: Buffer) => Promise<void>): () => Promise<void> {
    const out = this.#out;
    this.#out = undefined;
    return async () => {
      if (!out) return;
      await send(out.contents());
      out.length = 0;
      if (spares.length < MAX_SPARES && out.bytes.length <= MAX_SPARE_BYTES) spares.push(out);
    };
  }

  #addCells(row: Row): ByteWriter {
    if (!this.#out) (this.#out = spares.pop() ?? new ByteWriter()).text(this.#statement);
    const out = this.#out;
    for (let column = 0; column < row.width; column++) {
      const start = row.start(column);
      if (start < 0) out.ascii('\\N');
      else if (!this.#writers[column]!(out, row.bytes, start, row.end(column)))
        this.misfits.add(this.#table.columns[column]!);
      out.byte(TAB);
    }
    return out;
  }
}
