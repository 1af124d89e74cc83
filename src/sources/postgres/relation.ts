import { TailraceError } from '../../change/error.ts';
import { NULL, Row, UNSENT } from '../../change/row.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { int32BE, uint32BE } from '../../formats/fixed-width.ts';

export type ReplicaIdentity = 'd' | 'n' | 'f' | 'i';

/** A table's layout as the log states it. */
export interface Relation {
  readonly oid: number;
  readonly schema: string;
  readonly name: string;
  readonly identity: ReplicaIdentity;
  readonly columns: readonly { name: string; typeOid: number; typmod: number; inIdentity: boolean }[];
  /** A partition that logs less than its whole old row has just been announced under this root. */
  hasNarrowLeaf?: boolean;
  /** The partition that was announced with it. */
  leaf?: Relation;
}

export function readRelation(bytes: Buffer, at: number): Relation {
  const advance = (size: number): number => (at += size) - size;
  const text = (): string => {
    const end = bytes.indexOf(0, at);
    return bytes.toString('utf8', advance(end + 1 - at), end);
  };
  const oid = uint32BE(bytes, advance(4));
  const schema = text();
  const name = text();
  const identity = String.fromCharCode(bytes[advance(1)]!) as ReplicaIdentity;
  const columns = Array.from({ length: bytes.readUInt16BE(advance(2)) }, () => ({
    inIdentity: bytes[advance(1)] === 1,
    name: text(),
    typeOid: uint32BE(bytes, advance(4)),
    typmod: int32BE(bytes, advance(4)),
  }));
  return { oid, schema, name, identity, columns };
}

const TEXT_CELL = 0x74;
const NULL_CELL = 0x6e;

/** Reads a relation's tuples as rows of a table, which may have fewer columns (excluded) or more (generated). */
export class TupleReader {
  readonly table: Table;
  /** Where the last tuple ended. */
  end: number = 0;
  /** For each column of the tuple, its place in the row, or -1. */
  readonly #places: Int32Array;
  readonly #unlogged: readonly number[];
  readonly #notInOldRow: readonly number[];
  #sawUnsent = false;

  constructor(relation: Relation, table: Table) {
    const places = new Map(table.columns.map(({ name }, place) => [name, place]));
    const all = [...places.values()];
    this.table = table;
    this.#places = Int32Array.from(relation.columns, ({ name }) => places.get(name) ?? -1);
    this.#unlogged = all.filter((place) => !this.#places.includes(place));
    this.#notInOldRow = table.oldRow === 'whole' ? [] : all.filter((place) => !table.key.includes(place));
  }

  /** The log pads an old key with NULLs, which say nothing about the row. */
  readOld(bytes: Buffer, at: number): Row {
    const row = this.#read(bytes, at);
    for (const place of this.#notInOldRow) row.set(place, UNSENT);
    for (const place of this.table.key) if (row.start(place) < 0) throw this.#keyless();
    return row;
  }

  /** `old` must lie in the same bytes. */
  readNew(bytes: Buffer, at: number, old: Row | undefined): Row {
    const row = this.#read(bytes, at);
    if (!this.#sawUnsent) return row;
    for (let place = 0; old && place < row.width; place++) {
      if (row.start(place) === UNSENT) row.set(place, old.start(place), old.end(place));
    }
    for (const place of this.table.key) if (row.start(place) < 0) throw this.#keyless();
    return row;
  }

  #read(bytes: Buffer, at: number): Row {
    const places = this.#places;
    const row = new Row(bytes, this.table.columns.length);
    this.#sawUnsent = false;
    at += 2;
    for (let index = 0; index < places.length; index++) {
      const place = places[index]!;
      const kind = bytes[at++];
      if (kind === TEXT_CELL) {
        const start = at + 4;
        at = start + int32BE(bytes, at);
        if (place >= 0) row.set(place, start, at);
      } else if (place >= 0) {
        row.set(place, kind === NULL_CELL ? NULL : UNSENT);
        this.#sawUnsent ||= kind !== NULL_CELL;
      }
    }
    for (const place of this.#unlogged) row.set(place, UNSENT);
    this.end = at;
    return row;
  }

  #keyless(): TailraceError {
    return new TailraceError('undecodable', `The log holds a change to ${qualifiedName(this.table)} without its key.`, {
      remedy:
        'Give the table and all its partitions one replica identity, then run "tailrace teardown" and copy again.',
    });
  }
}
