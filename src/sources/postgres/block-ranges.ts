import type { Chunk } from '../../change/source.ts';
import { qualified } from '../../clients/postgres.ts';
import type { Definition, Leaf } from './definition.ts';
import { selectFrom, type Select, type Selected } from './select.ts';

interface Cursor {
  /** The OID of the leaf that is being read. The lower ones are done. */
  readonly leaf: number;
  /** If present, the only leaves to read. */
  readonly only?: readonly number[] | undefined;
  readonly place?: Place | undefined;
}

interface Place {
  readonly block: number;
  readonly item: number;
  /** How many blocks to read next. */
  readonly span: number;
  /** The leaf's storage and size when its copy began. Whatever is written beyond that is in the stream. */
  readonly file?: { readonly storage: number; readonly blocks: number };
}

/** A first guess, with which even the narrowest rows stay within twice what was asked for. */
const BYTES_PER_BLOCK = 40_000;
const MAX_SPAN = 4096;

export function cursorOver(leaves: readonly Leaf[]): string {
  return JSON.stringify({ leaf: 0, only: leaves.map((leaf) => leaf.oid) } satisfies Cursor);
}

/** One chunk of a copy. Ranges of heap blocks cost the same whatever the key is, and need no index. */
export class BlockRange {
  readonly #definition: Definition;
  readonly #only: Cursor['only'];
  readonly #leaves: readonly Leaf[];
  readonly #index: number;
  readonly #place: Place;
  readonly #bytes: number;

  /** Returns nothing if no leaf is left. */
  static at(definition: Definition, text: string | undefined, bytes: number): BlockRange | undefined {
    const range = new BlockRange(definition, text === undefined ? { leaf: 0 } : (JSON.parse(text) as Cursor), bytes);
    return range.#index < 0 ? undefined : range;
  }

  private constructor(definition: Definition, cursor: Cursor, bytes: number) {
    this.#definition = definition;
    this.#only = cursor.only;
    this.#leaves = definition.leaves.filter((leaf) => cursor.only?.includes(leaf.oid) ?? true);
    this.#index = this.#leaves.findIndex((leaf) => leaf.oid >= cursor.leaf);
    this.#bytes = bytes;
    const resumed = this.#leaves[this.#index]?.oid === cursor.leaf ? cursor.place : undefined;
    this.#place = resumed ?? { block: 0, item: 0, span: Math.ceil(bytes / BYTES_PER_BLOCK) };
  }

  query(): Pick<Select, 'locks' | 'from' | 'label' | 'fact'> {
    const leaf = this.#leaves[this.#index]!;
    const { block, item, span } = this.#place;
    // A grant on the root covers its partitions only when they are read through it.
    const source = leaf.readable ? `ONLY ${qualified(leaf)}` : selectFrom(this.#definition);
    const inLeaf = leaf.readable ? '' : `t.tableoid = ${leaf.oid} AND`;
    return {
      locks: source,
      // Printing each row's place would cost the server a sixth more, and it is needed only to go on inside a block.
      label: span === 1 ? 't.ctid' : `''`,
      fact: `pg_relation_filenode(${leaf.oid}), ' ', pg_relation_size(${leaf.oid}) / current_setting('block_size')::int`,
      from: () => `${source} t WHERE ${inLeaf} t.ctid >= '(${block},${item})' AND t.ctid < '(${block + span},0)'`,
    };
  }

  advance({ rows, bytes, fact, cutAfter }: Selected): Omit<Chunk, 'outdated'> {
    const [storage = 0, blocks = 0] = fact.split(' ').map(Number);
    const { file = { storage, blocks }, ...place } = this.#place;
    // A rewrite has moved every row.
    if (file.storage !== storage) return { rows: [], ...this.#goTo(this.#index, undefined) };

    if (cutAfter === '') return { rows: [], ...this.#goTo(this.#index, { ...place, span: 1, file }) };

    const [block, item] = cutAfter?.slice(1, -1).split(',').map(Number) ?? [place.block + place.span, -1];
    if (block! >= file.blocks) return { rows, ...this.#goTo(this.#index + 1, undefined) };
    // Bloat and large values make a block yield anything from nothing to gigabytes, so each span follows the last.
    const covered = Math.max(block! - place.block, 1);
    const span = Math.min(Math.ceil((covered * this.#bytes) / Math.max(bytes, this.#bytes / 4)), MAX_SPAN);
    return { rows, ...this.#goTo(this.#index, { block: block!, item: item! + 1, span, file }) };
  }

  #goTo(index: number, place: Place | undefined): Pick<Chunk, 'next' | 'progress'> {
    const leaf = this.#leaves[index];
    const next = leaf && JSON.stringify({ leaf: leaf.oid, only: this.#only, place } satisfies Cursor);
    return { next, progress: (index + (place?.file ? place.block / place.file.blocks : 0)) / this.#leaves.length };
  }
}
