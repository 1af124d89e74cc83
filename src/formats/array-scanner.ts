import { TailraceError } from '../change/error.ts';
import { BACKSLASH, CLOSE_BRACE, OPEN_BRACE, OPEN_BRACKET, QUOTE } from './ascii.ts';
import { ByteWriter } from './byte-writer.ts';

/** PostgreSQL's own limit. */
export const MAX_DIMENSIONS = 6;

const NULL_WORD = Buffer.from('NULL').readInt32LE();
const NOTHING = Buffer.alloc(0);
const unescaped = new ByteWriter(64);

/**
 * Walks through arrays as PostgreSQL prints them, with no string made. After `open`, and after each `enter` that
 * succeeds, call `next` until it says that the list has ended, and take each item with `enter` or else `element`.
 */
export class ArrayScanner {
  /** Where the latest element is, unquoted. */
  bytes: Buffer = NOTHING;
  start: number = 0;
  end: number = 0;
  readonly #delimiter: number;
  #source: Buffer = NOTHING;
  #at = 0;
  #limit = 0;
  #depth = 0;
  #isFirst = false;

  constructor(delimiter: string) {
    this.#delimiter = delimiter.charCodeAt(0);
  }

  /** Enters the outermost list. Returns a lower bound for each dimension, if some dimension does not start at 1. */
  open(source: Buffer, start: number, end: number): number[] | undefined {
    this.#source = source;
    this.#at = source[start] === OPEN_BRACKET ? source.indexOf(OPEN_BRACE, start) : start;
    this.#limit = end;
    this.#depth = 0;
    const bounds = this.#at > start ? source.toString('latin1', start, this.#at) : undefined;
    if (!this.enter()) this.#fail();
    return bounds === undefined ? undefined : Array.from(bounds.matchAll(/\[(-?\d+)/g), ([, low]) => Number(low));
  }

  /** Whether the list has another item. If not, it is left. */
  next(): boolean {
    if (this.#at >= this.#limit) this.#fail();
    const byte = this.#source[this.#at];
    if (byte !== CLOSE_BRACE) {
      if (this.#isFirst) this.#isFirst = false;
      else if (byte === this.#delimiter) this.#at++;
      else this.#fail();
      return true;
    }
    this.#at++;
    this.#isFirst = false;
    if (--this.#depth > 0) return false;
    if (this.#at !== this.#limit) this.#fail();
    // A huge value must not be kept alive.
    this.bytes = this.#source = NOTHING;
    unescaped.clear();
    return false;
  }

  /** Enters the item if it is a list. */
  enter(): boolean {
    if (this.#source[this.#at] !== OPEN_BRACE) return false;
    if (++this.#depth > MAX_DIMENSIONS) this.#fail();
    this.#at++;
    return (this.#isFirst = true);
  }

  /** Passes an element, and says whether it has a value. */
  element(): boolean {
    const source = this.#source;
    if (source[this.#at] === QUOTE) return this.#quoted();
    const start = this.#at;
    const limit = this.#limit;
    const delimiter = this.#delimiter;
    let at = start;
    while (at < limit && source[at] !== delimiter && source[at] !== CLOSE_BRACE) at++;
    this.#at = at;
    return (at - start !== 4 || source.readInt32LE(start) !== NULL_WORD) && this.#found(source, start, at);
  }

  #quoted(): true {
    const source = this.#source;
    const start = this.#at + 1;
    const limit = this.#limit;
    let at = start;
    let hasEscapes = false;
    for (; at < limit && source[at] !== QUOTE; at++) {
      if (source[at] !== BACKSLASH) continue;
      hasEscapes = true;
      at++;
    }
    if (at >= limit) this.#fail();
    this.#at = at + 1;
    if (!hasEscapes) return this.#found(source, start, at);
    unescaped.reserve(at - start);
    const { bytes } = unescaped;
    let length = 0;
    for (let from = start; from < at; from++) bytes[length++] = source[source[from] === BACKSLASH ? ++from : from]!;
    return this.#found(bytes, 0, length);
  }

  #found(bytes: Buffer, start: number, end: number): true {
    this.bytes = bytes;
    this.start = start;
    this.end = end;
    return true;
  }

  #fail(): never {
    throw new TailraceError('undecodable', "An array's text is malformed.");
  }
}
