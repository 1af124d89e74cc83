import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, TailraceError } from '../../../change/error.ts';
import { Header, type Event } from './event.ts';

const MEMORY_BYTES = 4 << 20;
/** On disk, each event follows its length and its offset. */
const RECORD_HEADER = 8;

/** The events of one transaction, until its outcome is known: the first in a file that has no name, the rest in memory. */
export class Spool {
  /** The bytes of all its events. */
  size: number = 0;
  #events: Event[] = [];
  #spilled: number = 0;
  #file: { readonly descriptor: number; readonly blocks: number[] } | undefined;

  add(event: Event): void {
    this.#events.push(event);
    this.size += event.end - event.start;
    if (this.size - this.#spilled > MEMORY_BYTES) this.#spill();
  }

  /** May be called more than once. */
  events(): Iterable<Event> {
    return this.#file ? this.#reread() : this.#events;
  }

  /** Lets go of the buffers that its events arrived in, which are much larger than they are. */
  compact(): void {
    this.#events = [...unpackBlock(packBlock(this.#events))];
  }

  discard(): void {
    if (this.#file) closeSync(this.#file.descriptor);
    this.#file = undefined;
  }

  #spill(): void {
    const block = packBlock(this.#events);
    try {
      if (!this.#file) {
        const path = join(tmpdir(), `tailrace-${randomUUID()}`);
        this.#file = { descriptor: openSync(path, 'wx+', 0o600), blocks: [] };
        unlinkSync(path);
      }
      writeFileSync(this.#file.descriptor, block);
    } catch (cause) {
      throw new TailraceError('setup', `A large transaction cannot be kept in ${tmpdir()}: ${messageOf(cause)}`, {
        remedy: 'Set TMPDIR to a folder with room for the largest transaction.',
        cause,
      });
    }
    this.#file.blocks.push(block.length);
    this.#events = [];
    this.#spilled = this.size;
  }

  *#reread(): Generator<Event> {
    let position = 0;
    for (const length of this.#file!.blocks) {
      const block = Buffer.allocUnsafe(length);
      position += readSync(this.#file!.descriptor, block, 0, length, position);
      yield* unpackBlock(block);
    }
    yield* this.#events;
  }
}

function packBlock(events: readonly Event[]): Buffer {
  const block = Buffer.allocUnsafeSlow(events.reduce((sum, { start, end }) => sum + RECORD_HEADER + end - start, 0));
  let at = 0;
  for (const { bytes, start, end, offset } of events) {
    at = block.writeUInt32LE(offset, block.writeUInt32LE(end - start, at));
    at += bytes.copy(block, at, start, end);
  }
  return block;
}

function* unpackBlock(bytes: Buffer): Generator<Event> {
  for (let at = 0; at < bytes.length;) {
    const start = at + RECORD_HEADER;
    const end = start + bytes.readUInt32LE(at);
    yield { type: bytes[start + Header.type]!, bytes, start, end, offset: bytes.readUInt32LE(at + 4) };
    at = end;
  }
}
