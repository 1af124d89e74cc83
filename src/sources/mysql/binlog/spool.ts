import { TemporaryFile, type Extent } from '../../../change/temporary-file.ts';
import { Header, type Event } from './event.ts';

const MEMORY_BYTES = 4 << 20;
/** On disk, each event follows its length and its offset. */
const RECORD_HEADER = 8;

/** The events of one transaction, until its outcome is known: the first in a file, the rest in memory. */
export class Spool {
  /** The bytes of all its events. */
  size: number = 0;
  #events: Event[] = [];
  #spilled: number = 0;
  #disk: { readonly file: TemporaryFile; readonly blocks: Extent[] } | undefined;

  add(event: Event): void {
    this.#events.push(event);
    this.size += event.end - event.start;
    if (this.size - this.#spilled > MEMORY_BYTES) this.#spill();
  }

  /** May be called more than once. */
  events(): Iterable<Event> {
    return this.#disk ? this.#reread() : this.#events;
  }

  /** Lets go of the buffers that its events arrived in, which are much larger than they are. */
  compact(): void {
    this.#events = [...unpackBlock(packBlock(this.#events))];
  }

  discard(): void {
    this.#disk?.file.close();
    this.#disk = undefined;
  }

  #spill(): void {
    const { file, blocks } = (this.#disk ??= { file: new TemporaryFile('A large transaction'), blocks: [] });
    blocks.push(file.append(packBlock(this.#events)));
    this.#events = [];
    this.#spilled = this.size;
  }

  *#reread(): Generator<Event> {
    const { file, blocks } = this.#disk!;
    for (const block of blocks) yield* unpackBlock(file.read(block));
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
