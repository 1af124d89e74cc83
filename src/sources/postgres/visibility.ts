import { setTimeout as sleep } from 'node:timers/promises';
import type { Query } from '../../clients/postgres-session.ts';

/** Compares 32-bit xids, which wrap around. */
function precedes(xid: number, other: number): boolean {
  return ((xid - other) | 0) < 0;
}

export function shortXid(xid: string): number {
  return Number(BigInt.asUintN(32, BigInt(xid)));
}

/** Which transactions a query sees, from the text of a `pg_snapshot`. */
export class XidSnapshot {
  readonly running: ReadonlySet<number>;
  readonly #end: number;

  constructor(text: string) {
    const [, end, running] = text.split(':');
    this.#end = shortXid(end!);
    this.running = new Set(running ? running.split(',').map(shortXid) : []);
  }

  sees(xid: number): boolean {
    return precedes(xid, this.#end) && !this.running.has(xid);
  }
}

/** The log has a commit before queries see it, and for long if it waits for a synchronous standby. */
export class Visibility {
  readonly #query: Query;
  readonly #signal: AbortSignal;
  #unseen: number[] = [];
  #lowest = 0;
  #highest = 0;

  constructor(query: Query, signal: AbortSignal) {
    this.#query = query;
    this.#signal = signal;
  }

  /** Bounds the xids that were streamed but not yet seen, in few enough bytes for every checkpoint. */
  get range(): [number, number] | undefined {
    return this.#unseen.length > 0 ? [this.#lowest, this.#highest] : undefined;
  }

  readonly streamed = (xid: number): void => {
    const isFirst = this.#unseen.push(xid) === 1;
    if (isFirst || precedes(xid, this.#lowest)) this.#lowest = xid;
    if (isFirst || precedes(this.#highest, xid)) this.#highest = xid;
  };

  /** Takes over an earlier run's range. A marker must have been written since, so that the snapshot lists all of it. */
  async inherit([lowest, highest]: readonly [number, number]): Promise<void> {
    const { running } = await this.#snapshot();
    for (const xid of running) if (!precedes(xid, lowest) && !precedes(highest, xid)) this.streamed(xid);
  }

  async forgetSeen(): Promise<void> {
    if (this.#unseen.length > 0) await this.#snapshot();
  }

  async awaitVisible(xids: readonly number[] = [...this.#unseen]): Promise<void> {
    for (let pause = 0; xids.length > 0; pause = Math.min(2 * pause + 1, 100)) {
      if (pause > 0) await sleep(pause, undefined, { signal: this.#signal });
      const snapshot = await this.#snapshot();
      xids = xids.filter((xid) => !snapshot.sees(xid));
    }
  }

  async #snapshot(): Promise<XidSnapshot> {
    const [row] = await this.#query<{ text: string }>('SELECT pg_current_snapshot()::text AS text');
    const snapshot = new XidSnapshot(row!.text);
    const unseen = this.#unseen;
    this.#unseen = [];
    for (const xid of unseen) if (!snapshot.sees(xid)) this.streamed(xid);
    return snapshot;
  }
}
