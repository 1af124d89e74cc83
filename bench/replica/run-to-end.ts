import type { Bench } from '../shared/bench.ts';
import { startTailrace } from '../shared/tailrace.ts';

/** Runs a command until it exits. Its usage is sampled, since a process that has ended has none to read. */
export async function runToEnd(bench: Bench, config: Parameters<typeof startTailrace>[1], args: string[]) {
  const start = performance.now();
  const running = startTailrace(bench, config, args);
  let usage = running.usage();
  const sampler = setInterval(() => {
    try {
      usage = running.usage();
    } catch {
      // It has just ended.
    }
  }, 20);
  await running.finished().finally(() => clearInterval(sampler));
  return { seconds: (performance.now() - start) / 1000, ...usage };
}
