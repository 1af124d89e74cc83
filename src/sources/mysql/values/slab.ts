import { Row, ROW_OVERHEAD } from '../../../change/row.ts';
import { ByteWriter } from '../../../formats/byte-writer.ts';

/** Writes the value in `bytes[start..end)` in its canonical form. */
export type CellWriter = (out: ByteWriter, bytes: Buffer, start: number, end: number) => void;

const SLAB_BYTES = 128 << 10;
const HEADROOM = 4 << 10;
const MAX_COLUMNS = 4096;

/** Builds rows, one at a time, in buffers that they share. */
export class Slab {
  /** Roughly the bytes of all rows so far. */
  size: number = 0;
  #out: ByteWriter = new ByteWriter(SLAB_BYTES);
  #rowStart: number = 0;
  readonly #offsets: Int32Array = new Int32Array(2 * MAX_COLUMNS);

  write(column: number, writer: CellWriter, bytes: Buffer, start: number, end: number): void {
    const out = this.#out;
    this.#offsets[2 * column] = out.length;
    writer(out, bytes, start, end);
    this.#offsets[2 * column + 1] = out.length;
  }

  /** Sets a cell to `NULL` or `UNSENT`. */
  blank(column: number, mark: number): void {
    this.#offsets[2 * column] = this.#offsets[2 * column + 1] = mark;
  }

  finish(width: number): Row {
    const { bytes, length } = this.#out;
    const offsets = this.#offsets;
    const row = new Row(bytes, width);
    for (let column = 0; column < width; column++) row.set(column, offsets[2 * column]!, offsets[2 * column + 1]);
    this.size += length - this.#rowStart + ROW_OVERHEAD;
    if (length > SLAB_BYTES - HEADROOM) this.#out = new ByteWriter(SLAB_BYTES);
    this.#rowStart = this.#out.length;
    return row;
  }
}
