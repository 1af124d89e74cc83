import { NULL, UNSENT, type Row } from '../../../change/row.ts';
import { editing } from '../values/json-edits.ts';
import type { CellWriter, Slab } from '../values/slab.ts';
import { bodyOf, EventType, inflate, type Event } from './event.ts';
import { Input, malformed, uintAt } from './input.ts';

type Operation = 'insert' | 'update' | 'delete';

/** Each format has three types in a row. */
const FORMATS = new Map<number, { op: Operation; hasExtra: boolean; isCompressed: boolean }>(
  [
    { first: 23, hasExtra: false, isCompressed: false },
    { first: 30, hasExtra: true, isCompressed: false },
    { first: 166, hasExtra: false, isCompressed: true },
    { first: 169, hasExtra: true, isCompressed: true },
  ].flatMap(({ first, ...format }) =>
    (['insert', 'update', 'delete'] as const).map((op, index) => [first + index, { op, ...format }] as const),
  ),
).set(EventType.partialUpdateRows, { op: 'update', hasExtra: true, isCompressed: false });

const NO_FOREIGN_KEY_CHECKS = 2;
const PARTIAL_JSON = 1;

const IS_ROWS = Array.from({ length: 256 }, (_, type) => FORMATS.has(type));

export function isRowsEvent(type: number): boolean {
  return IS_ROWS[type]!;
}

/** How to read one logged column. */
export interface Cell {
  readonly size: number;
  readonly prefix: number;
  readonly isJson: boolean;
  /** Its index in the row that is built, if it has a writer. */
  readonly target: number;
  readonly write: CellWriter | undefined;
}

/** The row images of one event, in order. An update has two for each row. */
export class RowsEvent {
  readonly op: Operation;
  readonly tableId: number;
  readonly cascades: boolean;
  readonly width: number;
  /** Whether an image so far lacked a column that is captured. */
  isPartial: boolean = false;
  readonly #hasOptions: boolean;
  readonly #input: Input;
  /** The columns that each image has, by side. Absent if it has all. */
  readonly #before: Buffer | undefined;
  readonly #after: Buffer | undefined;

  constructor(event: Event) {
    const { op, hasExtra, isCompressed } = FORMATS.get(event.type)!;
    const body = bodyOf(event);
    this.op = op;
    this.tableId = body.uint(6);
    this.cascades = op !== 'insert' && !(event.bytes[body.at]! & NO_FOREIGN_KEY_CHECKS);
    body.skip(2);
    if (hasExtra) body.skip(body.uint(2) - 2);
    this.width = body.packed();
    this.#before = readBitmap(body, this.width);
    this.#after = op === 'update' ? readBitmap(body, this.width) : this.#before;
    this.#hasOptions = event.type === EventType.partialUpdateRows;
    this.#input = isCompressed ? new Input(inflate(body)) : body;
  }

  get isDone(): boolean {
    return this.#input.isDone;
  }

  /** Moves past an image, and writes its cells if there is a slab. JSON edits are applied to `before`. */
  image(cells: readonly Cell[], isAfter: boolean, slab?: Slab, before?: Row): void {
    const input = this.#input;
    const { bytes, end } = input;
    const present = isAfter ? this.#after : this.#before;
    const diffs = isAfter && this.#hasOptions ? readDiffs(input, cells) : undefined;
    const count = present ? cells.filter((_, column) => isSet(present, 0, column)).length : cells.length;
    const nulls = input.skip((count + 7) >> 3);
    let { at } = input;
    if (count === 0 && this.op !== 'update') throw malformed('a row');

    for (let column = 0, sent = 0; column < cells.length; column++) {
      const { size, prefix, target, write } = cells[column]!;
      let mark = UNSENT;
      if (!present || isSet(present, 0, column)) {
        if (isSet(bytes, nulls, sent++)) mark = NULL;
        else {
          const start = at + prefix;
          at = start + size + uintAt(bytes, at, prefix);
          if (!(at <= end)) throw malformed('a row');
          const writer = write && diffs?.has(column) ? editsOf(before?.text(target)) : write;
          if (writer) {
            slab?.write(target, writer, bytes, start, at);
            continue;
          }
        }
      }
      if (!write) continue;
      slab?.blank(target, mark);
      this.isPartial ||= mark === UNSENT;
    }
    input.at = at;
  }
}

function editsOf(before: string | null | undefined): CellWriter | undefined {
  return before ? editing(before) : undefined;
}

function isSet(bytes: Buffer, start: number, bit: number): boolean {
  return ((bytes[start + (bit >> 3)]! >> (bit & 7)) & 1) === 1;
}

function readBitmap(body: Input, width: number): Buffer | undefined {
  const start = body.skip((width + 7) >> 3);
  for (let bit = 0; bit < width; bit++) if (!isSet(body.bytes, start, bit)) return body.bytes.subarray(start, body.at);
  return undefined;
}

/** The JSON columns for which the image holds a list of edits. The bitmap has a bit for each JSON column. */
function readDiffs(input: Input, cells: readonly Cell[]): Set<number> | undefined {
  if (!(input.packed() & PARTIAL_JSON)) return undefined;
  const columns = cells.flatMap((cell, column) => (cell.isJson ? [column] : []));
  const start = input.skip((columns.length + 7) >> 3);
  return new Set(columns.filter((_, bit) => isSet(input.bytes, start, bit)));
}
