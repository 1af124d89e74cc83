import { viewOf } from '../change/data-view.ts';
import { keyOf, type Key } from '../change/key.ts';
import { Row, UNSENT } from '../change/row.ts';
import type { Table } from '../change/table.ts';
import { BUCKETS, Spill } from './spill.ts';

/** What an entry says about its key. */
export const Fact = {
  inSource: 0,
  inSink: 1,
  deletedInSink: 2,
  /** The stream has replaced or removed the row since the comparison began. */
  rewritten: 3,
  /** The stream has set the cells that the entry has. */
  patched: 4,
} as const;

type Fact = (typeof Fact)[keyof typeof Fact];

export interface Difference {
  readonly kind: 'missing' | 'stale' | 'surplus';
  /** For a keyless table, a digest of the row. */
  readonly key: Key;
  readonly columns: readonly string[];
}

interface Account {
  /** The bytes of its latest entries, at their hashes. */
  source?: Place;
  sink?: Place;
  /** For a keyless table, how many more times the sink has this row. */
  excess: number;
  rewritten: boolean;
  patched?: Set<number>;
}

interface Place {
  readonly bytes: Buffer;
  readonly at: number;
}

/** A byte for the fact, three for the slot, and four for the length of the key. */
const HEADER_SIZE = 8;
/** A key's slot is the top of its hash. */
const SLOT_SHIFT = 15;
/** By fact. A delete or a patch can make a difference although both sides gave the same rows. */
const WEIGHTS = [1, -1, NaN, 0, NaN] as const;
const UNSENT_HASH = 0;

/** Every step can be undone, so two values of one length that differ in just one word never collide. */
function mix(hash: number, word: number): number {
  hash = Math.imul(hash ^ word, 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 15), 0xc2b2ae35);
  return hash ^ (hash >>> 16);
}

function hashOf(view: DataView, start: number, end: number, seed: number): number {
  let hash = mix(seed, end - start);
  let at = start;
  for (; at + 4 <= end; at += 4) hash = mix(hash, view.getInt32(at, true));
  let rest = 0;
  for (; at < end; at++) rest = (rest << 8) | view.getUint8(at);
  return mix(hash, rest);
}

function cellHash(row: Row, column: number, seed: number): number {
  const start = row.start(column);
  if (start === UNSENT) return UNSENT_HASH;
  return start < 0 ? 1 : hashOf(viewOf(row.bytes), start, row.end(column), seed) || 2;
}

/** Notes a hash of each cell on either side, by key, and then finds the keys on which they disagree. */
export class Ledger {
  readonly #table: Table;
  readonly #spill = new Spill();
  /** New for each comparison, so that two values which collide once do not collide again. */
  readonly #seed = (Math.random() * 2 ** 32) | 0;
  readonly #hashBytes: number;
  /** By slot: the digests of the source's rows, less the sink's. Where that is zero, no key needs a closer look. */
  readonly #balances = new Float64Array(2 ** (32 - SLOT_SHIFT));
  /** Hashes, by column. */
  readonly #excused = new Map<number, Set<number>>();

  constructor(table: Table) {
    this.#table = table;
    this.#hashBytes = table.key.length > 0 ? 4 * table.columns.length : 0;
  }

  note(fact: Fact, row: Row): void {
    const { key } = this.#table;
    const own = key.length === 1;
    const keyBytes = own ? row.bytes : Buffer.from(key.length > 0 ? keyOf(this.#table, row) : this.#digest(row));
    const start = own ? row.start(key[0]!) : 0;
    const end = own ? row.end(key[0]!) : keyBytes.length;

    let digest = hashOf(viewOf(keyBytes), start, end, this.#seed);
    const slot = digest >>> SLOT_SHIFT;
    const entry = this.#spill.append(slot % BUCKETS, HEADER_SIZE + end - start + this.#hashBytes);
    let at = this.#spill.at;
    entry.setUint32(at, (slot << 8) | fact, true);
    entry.setUint32(at + 4, end - start, true);
    at += HEADER_SIZE;
    for (let from = start; from < end; from++) entry.setUint8(at++, keyBytes[from]!);
    for (let column = 0; 4 * column < this.#hashBytes; column++) {
      const hash = cellHash(row, column, this.#seed);
      entry.setInt32(at + 4 * column, hash, true);
      digest = mix(digest, hash);
    }
    this.#balances[slot]! += WEIGHTS[fact] * (digest || 1);
  }

  /** Rows that have one of these values are not missing if the sink lacks them. */
  excuse(column: number, values: Iterable<string>): void {
    const hashes = this.#excused.get(column) ?? new Set();
    for (const value of values) hashes.add(cellHash(Row.of([value]), 0, this.#seed));
    this.#excused.set(column, hashes);
  }

  /** A bucket's worth at a time. */
  *differences(): Generator<Difference[]> {
    for (let bucket = 0; bucket < BUCKETS; bucket++) {
      const differences: Difference[] = [];
      for (const [key, account] of this.#fold(bucket)) {
        const difference = account.rewritten ? undefined : this.#judge(key, account);
        if (difference) differences.push(difference);
      }
      yield differences;
    }
  }

  close(): void {
    this.#spill.close();
  }

  #digest(row: Row): string {
    const hashes = this.#table.columns.map((_, column) => cellHash(row, column, this.#seed));
    return Buffer.from(Int32Array.from(hashes).buffer).toString('base64');
  }

  #fold(bucket: number): Map<Key, Account> {
    const accounts = new Map<Key, Account>();
    for (const bytes of this.#spill.read(bucket)) {
      const view = viewOf(bytes);
      for (let start = 0; start < bytes.length;) {
        const fact = bytes[start];
        const slot = view.getUint32(start, true) >>> 8;
        const keyAt = start + HEADER_SIZE;
        const at = keyAt + view.getUint32(start + 4, true);
        start = at + this.#hashBytes;
        if (this.#balances[slot] === 0) continue;
        const key = bytes.toString('utf8', keyAt, at);
        let account = accounts.get(key);
        if (!account) accounts.set(key, (account = { excess: 0, rewritten: false }));

        if (fact === Fact.inSource) account.source = { bytes, at };
        else if (fact === Fact.inSink) account.sink = { bytes, at };
        else if (fact === Fact.deletedInSink) delete account.sink;
        else if (fact === Fact.rewritten) account.rewritten = true;
        else this.#patch(account, { bytes, at });
        account.excess += Number(fact === Fact.inSink) - Number(fact === Fact.inSource);
      }
    }
    return accounts;
  }

  #patch(account: Account, place: Place): void {
    account.patched ??= new Set();
    for (let column = 0; 4 * column < this.#hashBytes; column++) {
      if (hashAt(place, column) !== UNSENT_HASH) account.patched.add(column);
    }
  }

  #judge(key: Key, { source, sink, excess, patched }: Account): Difference | undefined {
    if (this.#table.key.length === 0) {
      return excess === 0 ? undefined : { kind: excess < 0 ? 'missing' : 'surplus', key, columns: [] };
    }
    if (!sink && source && [...this.#excused].some(([at, hashes]) => hashes.has(hashAt(source, at)))) return undefined;
    // A row that was patched exists, although the update may have moved it out of the scan's way.
    if (!sink) return source || patched ? { kind: 'missing', key, columns: [] } : undefined;
    if (!source) return patched ? undefined : { kind: 'surplus', key, columns: [] };
    let columns: string[] | undefined;
    for (let column = 0; 4 * column < this.#hashBytes; column++) {
      if (hashAt(source, column) === hashAt(sink, column) || patched?.has(column)) continue;
      (columns ??= []).push(this.#table.columns[column]!.name);
    }
    return columns && { kind: 'stale', key, columns };
  }
}

function hashAt({ bytes, at }: Place, column: number): number {
  return bytes.readInt32LE(at + 4 * column);
}
