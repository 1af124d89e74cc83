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
const NEWLINE = 0x0a;

/** One bulk request in the making. It keeps no rows, as each would keep a whole buffer of the source's alive. */
export class Bulk {
  readonly out: ByteWriter;
  /** Of each item. */
  readonly destinations: Destination[] = [];
  readonly #actionEnd: Literal;
  readonly #ends: number[] = [];
  /** By item, where the id is not the key. */
  readonly #keys = new Map<number, Key>();
  /** Whether each alias has an item that requires it. */
  readonly guarded = new Map<string, boolean>();
  /** Why an item is only half written. */
  fault: unknown;

  /** The items share one version, and the server applies them in order. So the request may be sent twice. */
  constructor(out: ByteWriter, version: string) {
    this.out = out;
    this.#actionEnd = new Literal(`,"version":${version},"version_type":"external_gte"}}\n`);
  }

  add(destination: Destination, row: Row, isDelete: boolean): void {
    const { out } = this;
    const { alias, documents } = destination;
    this.destinations.push(destination);
    if (!this.guarded.get(alias)) this.guarded.set(alias, !isDelete);
    out.literal(isDelete ? DELETE : INDEX);
    const key = writeId(out, documents.table, row);
    if (key !== undefined) this.#keys.set(this.#ends.length, key);
    if (destination !== this.destinations[0]) out.ascii(`,"_index":"${alias}"`);
    out.literal(this.#actionEnd);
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

  largestItem(): number {
    const sizes = this.#ends.map((end, item) => end - (this.#ends[item - 1] ?? 0));
    return sizes.reduce((largest, size, item) => (size > sizes[largest]! ? item : largest), 0);
  }
}
