import { setTimeout as sleep } from 'node:timers/promises';
import { explain } from '../change/error.ts';
import type { Logger } from '../change/logger.ts';

export const LONGEST_PAUSE_MS = 5000;

/** A relay or a consumer at work. It waits out outages, and logs them. */
export interface Running extends AsyncDisposable {
  /** Lets what is under way finish, and hands the work over to the others. */
  stop(): Promise<void>;
}

export function inBackground(work: (signal: AbortSignal) => Promise<unknown>, signal?: AbortSignal): Running {
  const controller = linkedTo(signal);
  const ended = work(controller.signal);
  const stop = async (): Promise<void> => {
    controller.abort();
    await ended;
  };
  return { stop, [Symbol.asyncDispose]: stop };
}

/** A controller that also aborts when `parent` does. Abort it when done, so that the parent lets go of it. */
export function linkedTo(parent: AbortSignal | undefined): AbortController {
  const controller = new AbortController();
  const follow = (): void => controller.abort(parent!.reason);
  if (parent?.aborted) follow();
  parent?.addEventListener('abort', follow, { signal: controller.signal });
  return controller;
}

/** Ends early, and quietly, on abort. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => {});
}

export interface Persistence {
  readonly signal: AbortSignal;
  readonly log: Logger;
  /** Who is speaking, for the log. */
  readonly subject: string;
  /** Whether to throw this error, the latest of so many in quick succession. */
  readonly giveUp?: ((error: unknown, failures: number) => boolean) | undefined;
}

/** Runs `work` again after each failure, until it succeeds or the signal aborts. */
export async function persist(work: () => Promise<void>, { signal, log, subject, giveUp }: Persistence): Promise<void> {
  for (let failures = 1; !signal.aborted; failures++) {
    const started = performance.now();
    try {
      return await work();
    } catch (error) {
      if (signal.aborted) return;
      if (performance.now() - started > 60_000) failures = 1;
      if (giveUp?.(error, failures)) throw error;
      const retryInMs = Math.min(50 * 2 ** failures, LONGEST_PAUSE_MS);
      log.warn({ retryInMs }, `${subject} is paused. ${explain(error)}`);
      await pause(retryInMs, signal);
    }
  }
}

/** Runs `chore` again and again until the signal aborts, resting between runs unless it resolves to true. */
export function repeat(everyMs: number, chore: () => Promise<unknown>, persistence: Persistence): Promise<void> {
  const { signal } = persistence;
  return persist(async () => {
    while (!signal.aborted) if ((await chore()) !== true) await pause(everyMs, signal);
  }, persistence);
}

/** Runs `main` with chores beside it. When one throws, or `main` ends, all are stopped and awaited. */
export async function together(
  signal: AbortSignal,
  main: (signal: AbortSignal) => Promise<void>,
  ...chores: ((signal: AbortSignal) => Promise<void>)[]
): Promise<void> {
  const controller = linkedTo(signal);
  const errors: unknown[] = [];
  const fail = (error: unknown): void => {
    if (!controller.signal.aborted) errors.push(error);
    controller.abort();
  };
  await Promise.all([
    main(controller.signal).then(() => controller.abort(), fail),
    ...chores.map((chore) => chore(controller.signal).catch(fail)),
  ]);
  if (errors.length > 0) throw errors[0];
}
