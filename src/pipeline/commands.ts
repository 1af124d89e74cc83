import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { isTransient, TailraceError } from '../change/error.ts';
import {
  encodeRecord,
  hasArrived,
  LANES,
  LAST_ERROR,
  positionsOf,
  readRecord,
  readRecords,
  type ErrorRecord,
  type LaneRecord,
} from './checkpoint.ts';
import type { Flow } from './flow.ts';
import { ANSWERS, REQUESTS, type Answer, type Request } from './requests.ts';

/** An owner that reconnects is without its lock for a moment. */
const UNOWNED_GRACE_MS = 4000;
const MAX_POLL_MS = 200;

/** Resolves once all that is committed now has arrived. It claims nothing, and fails if nobody runs the sink. */
export async function wait(flow: Flow, signal: AbortSignal): Promise<void> {
  const { name, source, sink } = flow.options;
  let ownedAt = performance.now();
  const assertOwned = async (): Promise<boolean> => {
    const owned = await source.isLocked();
    if (owned || (isAtWork(flow) && flow.state !== 'standby')) ownedAt = performance.now();
    if ((owned || flow.state !== 'stopped') && performance.now() - ownedAt < UNOWNED_GRACE_MS) return owned;
    const last = await readRecord<ErrorRecord>(sink.store, LAST_ERROR);
    throw new TailraceError(
      'setup',
      `Nobody is running sink ${name}.${last ? ` Its last error: ${last.message}` : ''}`,
      {
        remedy: last?.remedy ?? 'Start "tailrace run".',
      },
    );
  };
  const mark = await poll(signal, async () => {
    const [owned, lanes] = await Promise.all([assertOwned(), readRecords<LaneRecord>(sink.store, LANES)]);
    // A slot that is still to be made would not see the mark.
    return owned && source.mark(positionsOf(lanes, 'position'));
  });
  await poll(signal, async (tries) => {
    if (await hasArrived(flow.options, mark)) return true;
    if (tries > 5) await assertOwned();
    return false;
  });
}

/** Leaves a request for the sink's owner and returns the answer. If the sink has no owner, it runs the flow meanwhile. */
export async function ask(flow: Flow, request: Request, signal: AbortSignal): Promise<Answer> {
  const { source, sink } = flow.options;
  const id = randomUUID();
  await sink.store.write({ [REQUESTS + id]: encodeRecord(request) });

  const answered = new AbortController();
  const waiting = AbortSignal.any([signal, answered.signal]);
  let own: Promise<void> | undefined;
  try {
    const answer = await poll(waiting, async () => {
      if (!own && !isAtWork(flow) && !(await source.isLocked())) {
        own = flow.run(waiting).catch((error: unknown) => answered.abort(error));
      }
      return readRecord<Answer>(sink.store, ANSWERS + id);
    });
    await sink.store.write({ [ANSWERS + id]: null });
    if (answer.refusal) throw new TailraceError(answer.refusal.code, answer.refusal.message);
    return answer;
  } catch (error) {
    // A copy is worth making with nobody waiting for it. A report is not.
    if (request.kind === 'verify') await sink.store.write({ [REQUESTS + id]: null }).catch(() => {});
    throw error;
  } finally {
    answered.abort();
    await own;
  }
}

function isAtWork({ state }: Flow): boolean {
  return state !== 'idle' && state !== 'stopped';
}

/** Calls `check` until it returns something, through outages too; at first in quick succession. */
async function poll<T>(signal: AbortSignal, check: (tries: number) => Promise<T | false | undefined>): Promise<T> {
  for (let tries = 0; ; tries++) {
    signal.throwIfAborted();
    const result = await check(tries).catch((error: unknown) => {
      if (!isTransient(error)) throw error;
    });
    if (result) return result;
    await sleep(Math.min(1.4 ** tries, MAX_POLL_MS));
  }
}
