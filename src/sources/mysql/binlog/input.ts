import { TailraceError } from '../../../change/error.ts';

/** For what the stream must neither skip nor guess at. */
export function impassable(message: string, fix?: string, cause?: unknown): TailraceError {
  const goOn = 'To go on from the tables as they are now, run "tailrace backfill" for this sink.';
  return new TailraceError('undecodable', message, { remedy: fix ? `${fix}\n${goOn}` : goOn, cause });
}

export function malformed(what: string, cause?: unknown): TailraceError {
  const fix = 'Check the file with mysqlbinlog --verify-binlog-checksum.';
  return impassable(`The binlog has ${what} that is malformed.`, fix, cause);
}

/** Values are read without checks of their own, so a damaged one can make the runtime throw. */
export function asMalformed(error: unknown): unknown {
  return error instanceof RangeError || error instanceof SyntaxError ? malformed('a value', error) : error;
}

/** Several times as quick as Buffer's own, as it checks nothing: past the end it gives NaN. */
export function uintAt(bytes: Buffer, start: number, size: number): number {
  let value = 0;
  for (let at = start + size - 1; at >= start; at--) value = value * 256 + bytes[at]!;
  return value;
}

/** Reads the protocol's little-endian fields in order, and never past `end`. */
export class Input {
  readonly bytes: Buffer;
  readonly end: number;
  at: number;

  constructor(bytes: Buffer, at: number = 0, end: number = bytes.length) {
    this.bytes = bytes;
    this.at = at;
    this.end = end;
  }

  get isDone(): boolean {
    return this.at >= this.end;
  }

  /** Moves past `count` bytes, and returns where they start. */
  skip(count: number): number {
    if (count < 0 || count > this.end - this.at) throw malformed('an event');
    return (this.at += count) - count;
  }

  byte(): number {
    return this.bytes[this.skip(1)]!;
  }

  /** Exact below 2^53. */
  uint(size: number): number {
    return uintAt(this.bytes, this.skip(size), size);
  }

  /** A length-encoded integer. */
  packed(): number {
    const first = this.byte();
    return first < 252 ? first : this.uint(first === 252 ? 2 : first === 253 ? 3 : 8);
  }

  slice(count: number = this.end - this.at): Buffer {
    return this.bytes.subarray(this.skip(count), this.at);
  }

  /** Reads items until the input ends. */
  all<Item>(read: (input: Input) => Item): Item[] {
    const items: Item[] = [];
    while (!this.isDone) items.push(read(this));
    return items;
  }
}
