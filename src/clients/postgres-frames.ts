import { int32BE } from '../formats/fixed-width.ts';

/** A message starts with a byte for its type, then a length that counts itself. */
export const HEADER_SIZE = 5;

export function messageEnd(bytes: Buffer, start: number): number {
  return start + 1 + int32BE(bytes, start + 1);
}

export function headerFor(type: string, body: Buffer): Buffer {
  const header = Buffer.alloc(HEADER_SIZE, type);
  header.writeInt32BE(body.length + 4, 1);
  return header;
}

/** Cuts a byte stream into buffers of whole messages. Only a message that spans two chunks is copied. */
export class Framer {
  /** The start of a header. */
  #stub: Buffer | undefined;
  /** A message of known size, filled up to `#filled`. */
  #open: Buffer | undefined;
  #filled = 0;

  push(chunk: Buffer, emit: (messages: Buffer) => void): void {
    if (this.#stub) chunk = Buffer.concat([this.#stub, chunk]);
    this.#stub = undefined;

    let start = 0;
    if (this.#open) {
      start = chunk.copy(this.#open, this.#filled);
      this.#filled += start;
      if (this.#filled < this.#open.length) return;
      emit(this.#open);
      this.#open = undefined;
    }

    let end = start;
    while (end + HEADER_SIZE <= chunk.length) {
      const next = messageEnd(chunk, end);
      if (next > chunk.length) {
        this.#open = Buffer.allocUnsafe(next - end);
        this.#filled = chunk.copy(this.#open, 0, end);
        break;
      }
      end = next;
    }
    if (!this.#open && end < chunk.length) this.#stub = chunk.subarray(end);
    if (end > start) emit(chunk.subarray(start, end));
  }
}
