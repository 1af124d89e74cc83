import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { explain, messageOf, TailraceError } from '../change/error.ts';
import type { Logger } from '../change/logger.ts';
import { formatBytes } from './format-bytes.ts';

/** A flow, or the outbox relay. */
export interface Job {
  readonly name: string;
  run(stopping: AbortSignal): Promise<void>;
  retainedBytes(): Promise<number | undefined>;
}

/** A fault that stops every job is told once, by the error that ends the run. */
const GRACE_MS = 1000;
const RESTART_MS = 30_000;

/**
 * A job that stops does not stop the others. It says so, and is tried again now and then, in case somebody has mended
 * the cause. Rejects when all have stopped or, with `once`, when any has.
 */
export async function supervise(jobs: readonly Job[], signal: AbortSignal, once: boolean, log: Logger): Promise<void> {
  const stopped = new Map<Job, unknown>();
  const allStopped = new AbortController();
  const stopping = AbortSignal.any([signal, allStopped.signal]);
  setMaxListeners(0, stopping);
  const pause = (ms: number): Promise<boolean> => sleep(ms, true, { signal: stopping }).catch(() => false);

  await Promise.all(
    jobs.map(async (job) => {
      do {
        try {
          stopped.delete(job);
          return await job.run(stopping);
        } catch (error) {
          stopped.set(job, error);
          if (stopped.size === jobs.length) allStopped.abort();
          if (once || !(await pause(GRACE_MS))) return;
          log.error({ sink: job.name }, `Stopped. ${explain(error)}${await retention([job])}`);
        }
      } while (await pause(RESTART_MS));
    }),
  );
  if (stopped.size === 0 || !(once || allStopped.signal.aborted)) return;

  const [first, ...others] = new Map([...stopped.values()].map((error) => [messageOf(error), error])).values();
  for (const error of others) log.error({}, explain(error));
  if (!(first instanceof TailraceError)) throw first;
  const remedy = `${first.remedy ?? ''}${await retention([...stopped.keys()])}`.trim();
  throw new TailraceError(first.code, first.message, { remedy: remedy || undefined, cause: first.cause });
}

async function retention(jobs: readonly Job[]): Promise<string> {
  let text = '';
  for (const job of jobs) {
    const bytes = await job.retainedBytes().catch(() => undefined);
    if (bytes === undefined) continue;
    text += `\nThe source keeps ${formatBytes(bytes)} of WAL for ${job.name}, and more until it runs again or is torn down.`;
  }
  return text;
}
