import { NULL, UNSENT, type Row } from '../../../change/row.ts';
import { destroy, type Connection } from '../../../clients/mysql.ts';
import { Input } from '../binlog/input.ts';
import { Command } from '../packets.ts';
import { Slab } from '../values/slab.ts';
import type { Selected } from './columns.ts';

const COM_QUERY = '\x03';
const NULL_VALUE = 0xfb;

/** The rows of one query, read straight into canonical cells. Until it is done, its connection is good for nothing else. */
export class Result {
  isDone: boolean = false;
  /** Roughly the bytes of the rows so far. */
  size: number = 0;
  readonly #connection: Connection;
  readonly #command: Command;
  readonly #columns: readonly (Selected | undefined)[];
  readonly #width: number;
  readonly #slab: Slab = new Slab();
  #inHeader: boolean = true;
  #last: { bytes: Buffer; start: number; end: number } | undefined;

  /** A column that is absent is unsent. Those past `width` are no part of the rows. */
  constructor(connection: Connection, columns: readonly (Selected | undefined)[], width: number, rest: string) {
    const list = columns.map((column) => column?.sql ?? 'NULL').join(', ');
    this.#command = new Command(connection, Buffer.from(`${COM_QUERY}SELECT ${list} ${rest}`));
    this.#connection = connection;
    this.#columns = columns;
    this.#width = width;
  }

  /** The next rows, up to the end or until they take `bytes`. */
  async read(bytes: number): Promise<Row[]> {
    const rows: Row[] = [];
    this.#slab.size = 0;
    while (!this.isDone && this.#take(rows, bytes)) await this.#command.more();
    this.size += this.#slab.size;
    return rows;
  }

  /** Gives the connection up if there are more. */
  async readAndEnd(bytes: number): Promise<Row[]> {
    const rows = await this.read(bytes);
    if (!this.isDone) destroy(this.#connection);
    return rows;
  }

  /** The last row that was read, with the columns past `width`. */
  lastInFull(): Row {
    const { bytes, start, end } = this.#last!;
    return this.#row(new Input(bytes, start, end), this.#columns.length);
  }

  /** Returns whether it needs more bytes. */
  #take(rows: Row[], limit: number): boolean {
    const { packets } = this.#command;
    while (this.#slab.size < limit) {
      if (!packets.next()) return true;
      if (packets.isEof) {
        this.isDone = !this.#inHeader;
        this.#inHeader = false;
        if (!this.isDone) continue;
        this.#command.finish();
        break;
      }
      if (this.#inHeader) continue;
      const { bytes, start, end } = packets;
      this.#last = { bytes, start, end };
      rows.push(this.#row(new Input(bytes, start, end), this.#width));
    }
    return false;
  }

  #row(input: Input, width: number): Row {
    const slab = this.#slab;
    const { bytes } = input;
    for (let at = 0; at < width; at++) {
      const column = this.#columns[at];
      if (bytes[input.at] === NULL_VALUE) {
        input.at++;
        slab.blank(at, column ? NULL : UNSENT);
      } else slab.write(at, column!.write, bytes, input.skip(input.packed()), input.at);
    }
    return slab.finish(width);
  }
}
