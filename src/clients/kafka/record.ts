import { isDigit, ZERO } from '../../formats/ascii.ts';

const NULL_LENGTH = -1;

/** Walks the zigzag varints, and the fields that they measure, inside a batch. */
export class RecordCursor {
  readonly bytes: Buffer;
  at: number;

  constructor(bytes: Buffer, at: number) {
    this.bytes = bytes;
    this.at = at;
  }

  varint(): number {
    const first = this.bytes[this.at]!;
    if (first < 128) {
      this.at++;
      return (first >> 1) ^ -(first & 1);
    }
    let value = 0;
    for (let weight = 1; weight < 2 ** 64; weight *= 128) {
      const byte = this.bytes[this.at++];
      if (byte === undefined) break;
      value += (byte & 127) * weight;
      if (byte < 128) return value < 2 ** 30 ? (value >> 1) ^ -(value & 1) : value & 1 ? -(value + 1) / 2 : value / 2;
    }
    throw new RangeError('A number has no end.');
  }

  /** Moves past a field, and returns its length. */
  skipField(): number {
    const length = this.varint();
    if (length < NULL_LENGTH || this.at + length > this.bytes.length) throw new RangeError('A field has no end.');
    if (length > 0) this.at += length;
    return length;
  }

  field(): Buffer | null {
    const length = this.skipField();
    return length === NULL_LENGTH ? null : this.bytes.subarray(this.at - length, this.at);
  }
}

/** A view on a fetched batch, which it keeps alive. Its parts are cut out when asked for, each time. */
export class KafkaRecord {
  readonly offset: number;
  /** Milliseconds since 1970. */
  readonly timestamp: number;
  readonly #cursor: RecordCursor;
  readonly #keyAt: number;
  readonly #valueAt: number;
  readonly #headersAt: number;

  /** Reads from the key on, and leaves `cursor` after the record. */
  constructor(cursor: RecordCursor, offset: number, timestamp: number) {
    this.offset = offset;
    this.timestamp = timestamp;
    this.#cursor = cursor;
    this.#keyAt = cursor.at;
    cursor.skipField();
    this.#valueAt = cursor.at;
    cursor.skipField();
    this.#headersAt = cursor.at;
    for (let left = 2 * cursor.varint(); left > 0; left--) cursor.skipField();
  }

  get key(): Buffer | null {
    return this.#from(this.#keyAt).field();
  }

  get value(): Buffer | null {
    return this.#from(this.#valueAt).field();
  }

  get headers(): [name: string, value: Buffer | null][] {
    const cursor = this.#from(this.#headersAt);
    return Array.from({ length: cursor.varint() }, () => [cursor.field()?.toString() ?? '', cursor.field()]);
  }

  /** The first header of this ASCII name. It is quicker than `headers`. */
  header(name: string): Buffer | null | undefined {
    return this.#findHeader(name)?.field();
  }

  /** The same, if it is a number in decimal. */
  numericHeader(name: string): number | undefined {
    const cursor = this.#findHeader(name);
    const length = cursor?.skipField() ?? 0;
    if (!cursor || length <= 0) return undefined;
    let number = 0;
    for (let at = cursor.at - length; at < cursor.at; at++) {
      if (!isDigit(cursor.bytes[at])) return undefined;
      number = 10 * number + cursor.bytes[at]! - ZERO;
    }
    return number;
  }

  #findHeader(name: string): RecordCursor | undefined {
    const cursor = this.#from(this.#headersAt);
    for (let left = cursor.varint(); left > 0; left--) {
      let isSame = cursor.skipField() === name.length;
      const start = cursor.at - name.length;
      for (let at = name.length - 1; isSame && at >= 0; at--) isSame = cursor.bytes[start + at] === name.charCodeAt(at);
      if (isSame) return cursor;
      cursor.skipField();
    }
    return undefined;
  }

  #from(at: number): RecordCursor {
    this.#cursor.at = at;
    return this.#cursor;
  }
}
