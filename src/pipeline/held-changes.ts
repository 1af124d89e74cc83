import type { Change } from '../change/change.ts';

const MAX_BYTES = 32 * 1024 * 1024;
const CHANGE_OVERHEAD = 200;

/** Changes that are kept for a while, counted by the memory that they keep alive. */
export class HeldChanges {
  readonly changes: Change[] = [];
  #bytes = 0;
  #lastBuffer: Buffer | undefined;

  get isFull(): boolean {
    return this.#bytes > MAX_BYTES;
  }

  add(change: Change): void {
    const buffer = (change.after ?? change.before)?.bytes;
    this.#bytes += CHANGE_OVERHEAD + (buffer === this.#lastBuffer ? 0 : (buffer?.length ?? 0));
    this.#lastBuffer = buffer;
    this.changes.push(change);
  }
}
