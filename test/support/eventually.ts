import { setTimeout as sleep } from 'node:timers/promises';

/** Calls `check` until it neither throws nor returns `false`, and returns its result. In the end, throws its error. */
export async function eventually<T>(check: () => T | Promise<T>, { timeout = 60_000 } = {}): Promise<T> {
  const deadline = Date.now() + timeout;
  for (let pause = 10; ; pause = Math.min(pause * 1.5, 250)) {
    try {
      const result = await check();
      if (result === false) throw new Error(`Still false after ${timeout} ms: ${String(check)}`);
      return result;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(pause);
  }
}
