import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, TailraceError } from './error.ts';

export interface Extent {
  readonly offset: number;
  readonly length: number;
}

/** Holds what does not fit in memory. It has no name, so nobody else can open it, and it goes when the process does. */
export class TemporaryFile {
  readonly #contents: string;
  #descriptor: number | undefined;
  #size = 0;

  /** `contents` is what an error calls them. */
  constructor(contents: string) {
    this.#contents = contents;
  }

  append(bytes: Buffer): Extent {
    try {
      if (this.#descriptor === undefined) {
        const path = join(tmpdir(), `tailrace-${randomUUID()}`);
        this.#descriptor = openSync(path, 'wx+', 0o600);
        unlinkSync(path);
      }
      writeFileSync(this.#descriptor, bytes);
    } catch (cause) {
      throw new TailraceError('setup', `${this.#contents} cannot be kept in ${tmpdir()}: ${messageOf(cause)}`, {
        remedy: 'Set TMPDIR to a writable folder with enough room.',
        cause,
      });
    }
    const offset = this.#size;
    this.#size += bytes.length;
    return { offset, length: bytes.length };
  }

  read({ offset, length }: Extent): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    readSync(this.#descriptor!, bytes, 0, length, offset);
    return bytes;
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}
