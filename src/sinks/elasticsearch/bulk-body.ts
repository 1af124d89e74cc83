import type { Key } from '../../change/key.ts';
import type { Row } from '../../change/row.ts';
import { Literal, type ByteWriter } from '../../formats/byte-writer.ts';
import { JsonScanner } from '../../formats/json/scanner.ts';
import { writeId } from './document-id.ts';
import type { Documents } from './document.ts';

/** One physical index that a table's documents go to. */
export interface Destination {
  readonly alias: string;
  readonly uuid: string;
  readonly documents: Documents;
  /** A rebuild is about to replace it, perhaps for the very reason that it refuses some documents. */
  readonly outgoing: boolean;
}

const ID = '"_id":';
const INDEX = new Literal(`{"index":{${ID}`);
const DELETE = new Literal(`{"delete":{${ID}`);
const VERSION = new Literal(',"version":');
// A document that someone else has edited once has the version of our next write, and is still to be overwritten.
const ACTION_END = new Literal(',"version_type":"external_gte"}}\n');
const NEWLINE = 0x0a;

/** One bulk request in the making. It keeps no rows, as each would keep a whole buffer of the source's alive. */
export class Bulk {
  readonly out: ByteWriter;
  /** Of each item. */
  readonly destinations: Destination[] = [];
  readonly #ends: number[] = [];
  /** By item, where the id is not the key. */
  readonly #keys = new Map<number, Key>();
  /** Whether each alias has an item that requires it. */
  readonly guarded = new Map<string, boolean>();
  /** Why an item is only half written. */
  fault: unknown;

  constructor(out: ByteWriter) {
    this.out = out;
  }

  add(destination: Destination, row: Row, isDelete: boolean, version: string): void {
    const { out } = this;
    const { alias, documents } = destination;
    this.destinations.push(destination);
    if (!this.guarded.get(alias)) this.guarded.set(alias, !isDelete);
    out.literal(isDelete ? DELETE : INDEX);
    const key = writeId(out, documents.table, row);
    if (key !== undefined) this.#keys.set(this.#ends.length, key);
    if (destination !== this.destinations[0]) out.ascii(`,"_index":"${alias}"`);
    out.literal(VERSION);
    out.ascii(version);
    out.literal(ACTION_END);
    if (!isDelete) {
      documents.write(out, row);
      out.byte(NEWLINE);
    }
    this.#ends.push(out.length);
  }

  keyAt(item: number): Key {
    const action = new JsonScanner(this.out.bytes, this.out.bytes.indexOf(ID, this.#ends[item - 1]) + ID.length);
    return this.#keys.get(item) ?? action.string();
  }

  /** The items that a later one overwrites. Sent again, they conflict with it. */
  superseded(): Set<number> {
    const ids = this.destinations.map(({ alias }, item) => `${alias} ${this.keyAt(item)}`);
    const last = new Map(ids.map((id, item) => [id, item]));
    return new Set([...ids.keys()].filter((item) => last.get(ids[item]!) !== item));
  }

  largestItem(): number {
    const sizes = this.#ends.map((end, item) => end - (this.#ends[item - 1] ?? 0));
    return sizes.reduce((largest, size, item) => (size > sizes[largest]! ? item : largest), 0);
  }
}
