/** What `Row.start` gives for SQL's NULL. */
export const NULL = -1;
/** What `Row.start` gives for a value that the log left out. It says nothing about the value. */
export const UNSENT = -2;

/** A cell's text; `null` for NULL, `undefined` for unsent. */
export type Cell = string | null | undefined;

/** What a row counts for in a chunk or a batch beside its values: its objects cost more than a narrow row's text. */
export const ROW_OVERHEAD = 256;

const SLAB_SIZE = 16_384;
let slab = new Int32Array(SLAB_SIZE);
let slabUsed = 0;

/**
 * The cells of one row, as offsets into the bytes they arrived in. Nothing is copied or parsed, so a row keeps its
 * whole buffer alive: hold on to text, not to rows.
 */
export class Row {
  readonly bytes: Buffer;
  readonly width: number;
  readonly #offsets: Int32Array;
  readonly #first: number;

  /** Its maker must `set` every cell, and then leave `bytes` alone. */
  constructor(bytes: Buffer, width: number) {
    if (slabUsed + 2 * width > slab.length) {
      slab = new Int32Array(Math.max(SLAB_SIZE, 2 * width));
      slabUsed = 0;
    }
    this.bytes = bytes;
    this.width = width;
    this.#offsets = slab;
    this.#first = slabUsed;
    slabUsed += 2 * width;
  }

  /** The slow and easy way to make a row. */
  static of(cells: readonly (Cell | Buffer)[]): Row {
    const size = cells.reduce((sum, cell) => sum + Buffer.byteLength(cell ?? ''), 0);
    const row = new Row(Buffer.allocUnsafe(size), cells.length);
    let at = 0;
    cells.forEach((cell, column) => {
      if (cell === null || cell === undefined) return row.set(column, cell === null ? NULL : UNSENT);
      const length = typeof cell === 'string' ? row.bytes.write(cell, at) : cell.copy(row.bytes, at);
      row.set(column, at, (at += length));
    });
    return row;
  }

  set(column: number, start: number, end: number = start): void {
    this.#offsets[this.#first + 2 * column] = start;
    this.#offsets[this.#first + 2 * column + 1] = end;
  }

  /** An offset into `bytes`, or `NULL`, or `UNSENT`. */
  start(column: number): number {
    return this.#offsets[this.#first + 2 * column]!;
  }

  /** Equals `start` for a cell that has no value, so `end - start` is always a length. */
  end(column: number): number {
    return this.#offsets[this.#first + 2 * column + 1]!;
  }

  text(column: number): Cell {
    const start = this.start(column);
    if (start < 0) return start === NULL ? null : undefined;
    return this.bytes.toString('utf8', start, this.end(column));
  }

  slice(column: number): Buffer | null | undefined {
    const start = this.start(column);
    if (start < 0) return start === NULL ? null : undefined;
    return this.bytes.subarray(start, this.end(column));
  }

  isWhole(): boolean {
    for (let column = 0; column < this.width; column++) if (this.start(column) === UNSENT) return false;
    return true;
  }

  /** The bytes that its values take. */
  size(): number {
    let size = 0;
    for (let column = 0; column < this.width; column++) size += this.end(column) - this.start(column);
    return size;
  }

  /** This row, with its unsent cells taken from `other`. */
  over(other: Row): Row {
    const pick = (column: number): Row => (this.start(column) === UNSENT ? other : this);
    return Row.of(Array.from({ length: this.width }, (_, column) => pick(column).slice(column)));
  }
}
