import { setTimeout as sleep } from 'node:timers/promises';

const STALL_MS = 60_000;

/**
 * Rows a second at a sink, from its first row to its last, which leaves out the engine's start-up. `count` asks the
 * sink how many it has, and is called every `pollMs`. `alive` throws if the engine has failed.
 */
export async function arrivalRate(
  count: () => Promise<number>,
  total: number,
  { pollMs = 20, alive }: { pollMs?: number; alive?: () => unknown } = {},
) {
  let first: { at: number; rows: number } | undefined;
  let last = { at: performance.now(), rows: 0 };
  for (;;) {
    const [rows, at] = [await count(), performance.now()];
    if (rows > last.rows) last = { at, rows };
    if (rows >= total) {
      // If all came between two polls, one poll is the most that it can have taken.
      return first ? (rows - first.rows) / ((at - first.at) / 1000) : rows / (pollMs / 1000);
    }
    if (rows > 0) first ??= last;
    if (at - last.at > 1000) await alive?.();
    if (at - last.at > STALL_MS) throw new Error(`The sink has been stuck at ${rows} of ${total} rows for a minute.`);
    await sleep(pollMs);
  }
}
