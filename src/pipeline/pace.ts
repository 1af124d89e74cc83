import { setTimeout as sleep } from 'node:timers/promises';
import { ROW_OVERHEAD } from '../change/row.ts';
import type { Session } from './session.ts';

const TYPICAL_ROW_BYTES = 100 + ROW_OVERHEAD;
const RETRY_MS = 20;

/** Holds the reading of whole tables to the configured rate. */
export class Pace {
  /** With a rate, a chunk is about a second's worth at most. */
  readonly chunkBytes: number;
  readonly #session: Session;
  #dueAt = performance.now();

  constructor(session: Session) {
    const { chunkBytes, rowsPerSecond = Infinity } = session.options;
    this.#session = session;
    this.chunkBytes = Math.min(chunkBytes, rowsPerSecond * TYPICAL_ROW_BYTES);
  }

  async after(rows: number): Promise<void> {
    const { options, signal } = this.#session;
    signal.throwIfAborted();
    if (!options.rowsPerSecond) return;
    this.#dueAt = Math.max(this.#dueAt + (1000 * rows) / options.rowsPerSecond, performance.now());
    await sleep(this.#dueAt - performance.now(), undefined, { signal });
  }
}

/** Gives the stream a moment to bring the news that spoiled a read. */
export async function beforeRetry({ signal }: Session): Promise<void> {
  await sleep(RETRY_MS, undefined, { signal });
}
