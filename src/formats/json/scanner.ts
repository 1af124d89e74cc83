import { isUtf8 } from 'node:buffer';
import { TailraceError } from '../../change/error.ts';
import * as ascii from '../ascii.ts';
import type { ByteWriter } from '../byte-writer.ts';
import { HIGH_BITS, marksIn, unmarked } from '../word-scan.ts';
import type { Label } from './label.ts';

const { BACKSLASH, CLOSE_BRACE, CLOSE_BRACKET, COLON, COMMA, LOWER_N, OPEN_BRACE, OPEN_BRACKET, QUOTE, SPACE } = ascii;
const { MINUS, isDigit } = ascii;

const QUOTES = 0x22222222;
const NULL_BYTES = Buffer.from('null');
/** The bytes of numbers, `true`, `false` and `null`. */
const IN_WORD = Uint8Array.from({ length: 256 }, (_, byte) => +/[\w.+-]/.test(String.fromCharCode(byte)));

/** What a backslash and one more byte stand for. */
const ESCAPED = new Uint8Array(256);
for (const letter of '"\\/bfnrt') ESCAPED[letter.charCodeAt(0)] = (JSON.parse(`"\\${letter}"`) as string).charCodeAt(0);

/** Walks JSON without making values of it, so that no number is rounded. Throws `undecodable`. */
export class JsonScanner {
  readonly bytes: Buffer;
  at: number;
  readonly #words: DataView;

  constructor(bytes: Buffer, at: number = 0) {
    this.bytes = bytes;
    this.at = at;
    this.#words = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  /** The first byte of the next token. */
  peek(): number {
    const byte = this.bytes[this.at]!;
    return byte > SPACE ? byte : this.#passSpace();
  }

  /** Passes the next token if it is `byte`. */
  accept(byte: number): boolean {
    if (this.peek() !== byte) return false;
    this.at++;
    return true;
  }

  expect(byte: number): void {
    if (!this.accept(byte)) this.fail(String.fromCharCode(byte));
  }

  acceptNull(): boolean {
    return this.peek() === LOWER_N && (this.acceptBytes(NULL_BYTES) || this.fail('null'));
  }

  /** Passes exactly these bytes, if they come next. */
  acceptBytes(expected: Uint8Array): boolean {
    const { bytes, at } = this;
    for (let index = 0; index < expected.length; index++) if (bytes[at + index] !== expected[index]) return false;
    this.at = at + expected.length;
    return true;
  }

  isLabelAt({ words, length }: Label, at: number): boolean {
    const last = words.length - 1;
    if (last < 0 || at < 0 || at + length > this.bytes.length) return false;
    const view = this.#words;
    for (let word = 0; word < last; word++) if (view.getInt32(at + 4 * word, true) !== words[word]) return false;
    return view.getInt32(at + length - 4, true) === words[last];
  }

  /** Passes a label, if it comes next. */
  acceptLabel(label: Label): boolean {
    if (!this.isLabelAt(label, this.at)) return false;
    this.at += label.length;
    return true;
  }

  /** Enters an object, and says whether it has a member. */
  firstMember(): boolean {
    this.expect(OPEN_BRACE);
    return !this.accept(CLOSE_BRACE);
  }

  /** After a member's value: says whether another member follows, or else leaves the object. */
  nextMember(): boolean {
    if (this.accept(COMMA)) return true;
    this.expect(CLOSE_BRACE);
    return false;
  }

  /** Passes a member's name and its colon. */
  name(): string {
    const name = this.string();
    this.expect(COLON);
    return name;
  }

  /** Calls `visit`, which must pass the value, for each member of an object. */
  members(visit: (name: string) => void): void {
    for (let more = this.firstMember(); more; more = this.nextMember()) visit(this.name());
  }

  /** Collects what `read` makes of each item of an array. */
  items<Item>(read: () => Item): Item[] {
    const items: Item[] = [];
    this.expect(OPEN_BRACKET);
    if (this.accept(CLOSE_BRACKET)) return items;
    do items.push(read());
    while (this.accept(COMMA));
    this.expect(CLOSE_BRACKET);
    return items;
  }

  string(): string {
    this.expect(QUOTE);
    const start = this.at;
    return this.#passString() ? this.#unescape(start) : this.bytes.toString('utf8', start, this.at - 1);
  }

  /** Copies a string's content to `out`, as UTF-8. */
  copyString(out: ByteWriter): void {
    this.expect(QUOTE);
    const { bytes, at: start } = this;
    out.reserve(bytes.length - start);
    const { bytes: target, view } = out;
    const words = this.#words;
    const lastWord = bytes.length - 4;
    let to = out.length;
    let bits = 0;
    for (let at = start; at < bytes.length; at++) {
      for (; at <= lastWord; at += 4, to += 4) {
        const word = words.getInt32(at, true);
        view.setInt32(to, word, true);
        const marks = marksIn(word, QUOTES, 0x01010101);
        bits |= word;
        if (marks === 0) continue;
        const plain = unmarked(marks);
        at += plain;
        to += plain;
        break;
      }
      if (at === bytes.length) break;
      let byte = bytes[at]!;
      if (byte === QUOTE) {
        if ((bits & HIGH_BITS) !== 0 && !isUtf8(target.subarray(out.length, to))) this.fail('UTF-8');
        this.at = at + 1;
        out.length = to;
        return;
      }
      if (byte === BACKSLASH && !(byte = ESCAPED[bytes[++at]!]!)) break;
      bits |= target[to++] = byte;
    }
    this.#passString();
    out.text(this.#unescape(start));
  }

  copyInteger(out: ByteWriter): void {
    if (this.accept(MINUS)) out.byte(MINUS);
    const { bytes, at: start } = this;
    out.reserve(bytes.length - start);
    const target = out.bytes;
    let at = start;
    let to = out.length;
    while (at < bytes.length && isDigit(bytes[at])) target[to++] = bytes[at++]!;
    this.at = at;
    if (at === start || (at < bytes.length && IN_WORD[bytes[at]!])) this.fail('an integer');
    out.length = to;
  }

  /** Passes a number, `true`, `false` or `null`, and returns where it began. */
  passWord(): number {
    this.peek();
    const { bytes, at: start } = this;
    let at = start;
    while (at < bytes.length && IN_WORD[bytes[at]!]) at++;
    this.at = at;
    return at > start ? start : this.fail('a value');
  }

  /** A string's content, or any other scalar as it is spelt. */
  scalar(): string {
    return this.peek() === QUOTE ? this.string() : this.bytes.toString('latin1', this.passWord(), this.at);
  }

  /** Passes any value, however deep. It checks no more than it must to find the end. */
  skip(): void {
    let depth = 0;
    do {
      const byte = this.peek();
      if (IN_WORD[byte]) this.passWord();
      else {
        this.at++;
        if (byte === QUOTE) this.#passString();
        else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) depth++;
        else if (depth === 0) this.fail('a value');
        else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) depth--;
      }
    } while (depth > 0);
  }

  skipMember(): void {
    this.expect(QUOTE);
    this.#passString();
    this.expect(COLON);
    this.skip();
  }

  /** The message holds none of the input, which may be private. */
  fail(expected: string): never {
    throw new TailraceError('undecodable', `Expected ${expected} at byte ${this.at} of the JSON.`);
  }

  #passSpace(): number {
    const { bytes } = this;
    for (; this.at < bytes.length; this.at++) if (bytes[this.at]! > SPACE) return bytes[this.at]!;
    return this.fail('more');
  }

  /** Moves past the closing quote, and says whether there was an escape. */
  #passString(): boolean {
    const { bytes } = this;
    let hasEscapes = false;
    for (let at = this.at; at < bytes.length; at++) {
      const byte = bytes[at];
      if (byte === QUOTE) {
        this.at = at + 1;
        return hasEscapes;
      }
      if (byte === BACKSLASH) {
        hasEscapes = true;
        at++;
      }
    }
    return this.fail('a closing quote');
  }

  #unescape(start: number): string {
    try {
      return JSON.parse(this.bytes.toString('utf8', start - 1, this.at)) as string;
    } catch {
      return this.fail('a string with valid escapes');
    }
  }
}
