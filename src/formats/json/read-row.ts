import { hasCode, TailraceError } from '../../change/error.ts';
import { NULL, Row, UNSENT } from '../../change/row.ts';
import type { Column, Table } from '../../change/table.ts';
import type { ByteWriter } from '../byte-writer.ts';
import { cellSlab } from '../cell-slab.ts';
import { Label } from './label.ts';
import { plainReader, type ValueReader } from './read-value.ts';
import type { JsonScanner } from './scanner.ts';

/** Passes one JSON object. A column that it lacks becomes `missing`, and a member that is no column is ignored. */
export type RowReader = (json: JsonScanner, missing?: typeof NULL | typeof UNSENT) => Row;

export interface ReadOptions {
  /** Treats a value that does not fit its column as missing, as one written before a change of type may not. */
  readonly lenient?: boolean | undefined;
  readonly readerOf?: ((column: Column, index: number) => ValueReader) | undefined;
}

/** The inverse of `rowWriter`. Make one for each table layout, and keep it. */
export function rowReader({ columns }: Pick<Table, 'columns'>, options: ReadOptions = {}): RowReader {
  const readers = columns.map(options.readerOf ?? (({ type }) => plainReader(type)));
  const labels = columns.map(({ name }) => new Label(name));
  const indexes = new Map(columns.map(({ name }, index) => [name, index]));
  const starts = new Int32Array(columns.length);
  const ends = new Int32Array(columns.length);

  function readCell(json: JsonScanner, cells: ByteWriter, column: number): void {
    const from = json.at;
    const start = cells.length;
    try {
      readers[column]!(json, cells);
      starts[column] = start;
      ends[column] = cells.length;
    } catch (cause) {
      if (!hasCode(cause, 'undecodable')) throw cause;
      if (!options.lenient) throw new TailraceError('undecodable', `Column ${columns[column]!.name}: ${cause.message}`);
      json.at = from;
      json.skip();
    }
  }

  return (json, missing = NULL) => {
    const cells = cellSlab();
    for (let column = 0; column < starts.length; column++) starts[column] = missing;
    let expected = 0;
    for (let more = json.firstMember(); more; more = json.nextMember()) {
      // Members nearly always come in the table's order, and then no name is looked up.
      const isNext = expected < labels.length && json.acceptLabel(labels[expected]!);
      const column = isNext ? expected : indexes.get(json.name());
      if (column === undefined) json.skip();
      else {
        if (json.acceptNull()) starts[column] = NULL;
        else readCell(json, cells, column);
        expected = column + 1;
      }
    }
    const row = new Row(cells.bytes, starts.length);
    for (let column = 0; column < starts.length; column++) {
      const start = starts[column]!;
      row.set(column, start, start < 0 ? start : ends[column]);
    }
    return row;
  };
}
