import type { Change, Operation, Transaction } from '../../change/change.ts';
import { TailraceError } from '../../change/error.ts';
import type { Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import { int32BE, uint32BE } from '../../formats/fixed-width.ts';
import { MARKER_PREFIX, type MarkerKind } from './markers.ts';
import { messageRow, readMessage } from './messages.ts';
import { readLsn, type Lsn, type Progress } from './position.ts';
import { readRelation, type Relation, type TupleReader } from './relation.ts';

// https://www.postgresql.org/docs/current/protocol-logicalrep-message-formats.html, protocol version 1
const BEGIN = 0x42;
const COMMIT = 0x43;
const INSERT = 0x49;
const UPDATE = 0x55;
const DELETE = 0x44;
const TRUNCATE = 0x54;
const RELATION = 0x52;
const TYPE = 0x59;
const ORIGIN = 0x4f;
const MESSAGE = 0x4d;
/** PostgreSQL 18 can send this although no transaction was streamed. */
const STREAM_ABORT = 0x41;
const NEW_TUPLE = 0x4e;

const POSTGRES_EPOCH_MICROS = Date.UTC(2000, 0) * 1000;

function readTime(bytes: Buffer, at: number): number {
  return int32BE(bytes, at) * 2 ** 32 + uint32BE(bytes, at + 4) + POSTGRES_EPOCH_MICROS;
}

/** Turns pgoutput messages into changes, leaving out those that `from` has passed. */
export class Decoder {
  /** The relation that must be bound before `decode` can take its message. */
  unbound: Relation | undefined;
  /** The strongest marker since this was last cleared. */
  marker: MarkerKind | undefined;
  /** Every transaction that commits before this has been decoded. */
  lsn: Lsn;
  /** The last transaction that was sent again, although `from` had passed it. */
  replayed: Transaction | undefined;
  /** True until the server has come as far as `from`. */
  replaying: boolean = true;

  readonly #from: Progress;
  readonly #onTransaction: (xid: number) => void;
  readonly #messageTable: Table | undefined;
  readonly #relations = new Map<number, Relation>();
  /** `null` for a relation that is not captured. */
  readonly #readers = new Map<number, TupleReader | null>();
  #announced: Relation[] = [];
  #changes: Change[] = [];
  /** How many of `#changes` belong to finished transactions. */
  #committed = 0;
  #last: Pick<Transaction, 'commit' | 'time'> | undefined;
  #previousEnd: Lsn | undefined;
  #open: Transaction | undefined;
  #ordinal = 0;
  #firstWanted = 0;

  /** With `messageTable`, other people's logical messages become its rows. */
  constructor(from: Progress, onTransaction: (xid: number) => void, messageTable?: Table) {
    this.#messageTable = messageTable;
    this.#from = from;
    this.#onTransaction = onTransaction;
    this.#last = from.last;
    this.lsn = BigInt(from.lsn);
  }

  get inTransaction(): boolean {
    return this.#open !== undefined;
  }

  get hasCommitted(): boolean {
    return this.#committed > 0;
  }

  get xid(): number {
    return Number(this.#open?.id);
  }

  /** Returns false, having done nothing, if it needs `unbound` to be bound. */
  decode(bytes: Buffer, at: number, offset: Lsn): boolean {
    const type = bytes[at++];
    if (type === INSERT || type === UPDATE || type === DELETE) return this.#row(type, bytes, at, offset);
    if (type === TRUNCATE) return this.#truncate(bytes, at, offset);
    if (type === BEGIN) this.#begin(bytes, at);
    else if (type === COMMIT) this.#commit(bytes, at);
    else if (type === RELATION) this.#relation(readRelation(bytes, at));
    else if (type === MESSAGE) this.#message(bytes, at);
    else if (type === ORIGIN)
      this.#open!.origin = {
        lsn: String(readLsn(bytes, at)),
        name: bytes.toString('utf8', at + 8, bytes.indexOf(0, at + 8)),
      };
    else if (type !== TYPE && type !== STREAM_ABORT) {
      throw new TailraceError('undecodable', `PostgreSQL sent a pgoutput message of the unknown type ${type}.`);
    }
    return true;
  }

  /** How many microseconds after the latest transaction's commit the server's clock showed the time at `at`. */
  delay(bytes: Buffer, at: number): number {
    return readTime(bytes, at) - ((this.#open ?? this.#last)?.time ?? 0);
  }

  /** The server has nothing for us before `lsn`. */
  keepalive(lsn: Lsn): void {
    if (this.#open || lsn < this.lsn) return;
    this.lsn = lsn;
    this.replaying = false;
  }

  bind(relation: Relation, reader: TupleReader | null): void {
    this.#readers.set(relation.oid, reader);
    this.unbound = undefined;
  }

  unbindAll(): void {
    this.#readers.clear();
  }

  /** Hands over the changes of the finished transactions and, with `evenOpen`, those of the open one. */
  take(evenOpen: boolean): { changes: Change[]; progress: Progress } {
    const changes = this.#changes;
    this.#changes = evenOpen ? [] : changes.splice(this.#committed);
    this.#committed = 0;
    const passed = Math.max(this.#ordinal, this.#firstWanted);
    const partial = evenOpen && this.#open ? { commit: String(this.#open.commit), changes: passed } : undefined;
    const last = this.#last && { commit: String(this.#last.commit), time: this.#last.time };
    return { changes, progress: { lsn: String(this.lsn), last, partial } };
  }

  #begin(bytes: Buffer, at: number): void {
    const commit = readLsn(bytes, at);
    const time = readTime(bytes, at + 8);
    const xid = uint32BE(bytes, at + 16);
    this.#open = { id: String(xid), commit, time, previous: this.#previousEnd, end: undefined };
    this.#ordinal = 0;
    this.replaying &&= commit < this.lsn;
    if (this.replaying) {
      this.replayed = this.#open;
      this.#firstWanted = Infinity;
    } else {
      const { partial } = this.#from;
      this.#firstWanted = partial && partial.commit === String(commit) ? partial.changes : 0;
      this.#onTransaction(xid);
    }
  }

  #commit(bytes: Buffer, at: number): void {
    const end = readLsn(bytes, at + 9);
    this.#previousEnd = this.#open!.end = end;
    if (!this.replaying) {
      this.lsn = end;
      this.#last = this.#open;
      this.#committed = this.#changes.length;
    }
    this.#open = undefined;
  }

  #relation(relation: Relation): void {
    // A root is announced again with each partition, before we may have acted on the last.
    relation.hasNarrowLeaf = this.#relations.get(relation.oid)?.hasNarrowLeaf ?? false;
    this.#relations.set(relation.oid, relation);
    this.#readers.delete(relation.oid);
    this.#announced.push(relation);
  }

  #message(bytes: Buffer, at: number): void {
    const message = readMessage(bytes, at);
    const table = this.#messageTable;
    if (message.prefix === MARKER_PREFIX) {
      if (!this.replaying) this.marker = message.content.toString() === 'mark' ? 'mark' : (this.marker ?? 'head');
    } else if (message.transactional) {
      if (table && this.#ordinal >= this.#firstWanted)
        this.#add('insert', table, undefined, messageRow(message), message.lsn);
      this.#ordinal++;
    } else if (table && message.lsn > this.lsn) {
      // It belongs to no transaction, so it is a commit of its own.
      this.#previousEnd = message.lsn;
      const transaction = { id: '', commit: message.lsn, time: Date.now() * 1000, previous: message.lsn };
      const after = messageRow(message);
      this.#committed = this.#changes.push({
        op: 'insert',
        table,
        before: undefined,
        after,
        transaction,
        ordinal: 0,
        offset: message.lsn,
      });
      this.keepalive(message.lsn);
    }
  }

  #row(type: number, bytes: Buffer, at: number, offset: Lsn): boolean {
    if (this.#announced.length > 0) {
      const [root, leaf] = this.#announced;
      if (leaf) root!.leaf = leaf;
      if (leaf && leaf.identity !== 'f') root!.hasNarrowLeaf = true;
      this.#announced = [];
    }
    const reader = this.#ordinal < this.#firstWanted ? null : this.#readerOf(uint32BE(bytes, at));
    if (reader === undefined) return false;
    if (reader) {
      at += 4;
      let before: Row | undefined;
      if (bytes[at] !== NEW_TUPLE) {
        before = reader.readOld(bytes, at + 1);
        at = reader.end;
      }
      const after = type === DELETE ? undefined : reader.readNew(bytes, at + 1, before);
      this.#add(
        type === INSERT ? 'insert' : type === UPDATE ? 'update' : 'delete',
        reader.table,
        before,
        after,
        offset,
      );
    }
    this.#ordinal++;
    return true;
  }

  #truncate(bytes: Buffer, at: number, offset: Lsn): boolean {
    this.#announced = [];
    const readers = Array.from({ length: uint32BE(bytes, at) }, (_, index) =>
      this.#ordinal + index < this.#firstWanted ? null : this.#readerOf(uint32BE(bytes, at + 5 + 4 * index)),
    );
    if (readers.includes(undefined)) return false;
    for (const reader of readers) {
      if (reader) this.#add('truncate', reader.table, undefined, undefined, offset);
      this.#ordinal++;
    }
    return true;
  }

  #readerOf(oid: number): TupleReader | null | undefined {
    const reader = this.#readers.get(oid);
    if (reader === undefined) this.unbound = this.#relations.get(oid);
    return reader;
  }

  #add(op: Operation, table: Table, before: Row | undefined, after: Row | undefined, offset: Lsn): void {
    this.#changes.push({ op, table, before, after, transaction: this.#open!, ordinal: this.#ordinal, offset });
  }
}
