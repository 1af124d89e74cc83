import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode } from '../change/error.ts';
import { encodeRecord } from './checkpoint.ts';
import type { Session } from './session.ts';

export const HEARTBEATS = 'heartbeat/';
export const HEARTBEAT_INTERVAL_MS = 10_000;

/** `heartbeat/LANE`: all that was committed before `at` has arrived. */
export interface Heartbeat {
  /** Milliseconds since 1970. */
  readonly at: number;
  /** How long it was on its way, in milliseconds. */
  readonly took: number;
}

/** Follows the log's head into the checkpoint, again and again. Only this tells an idle flow from a stalled one. */
export async function sendHeartbeats(session: Session): Promise<never> {
  const { lanes, database } = session.reader;
  const { source } = session.options;
  for (;;) {
    const at = Date.now();
    const head = Object.entries(await (database?.head() ?? source.mark())).filter(([lane]) => lanes.includes(lane));
    await session.pulse.until(() => head.every((goal) => standing(session, goal) !== 'behind'));
    const passed = head.filter((goal) => standing(session, goal) === 'passed');
    await session.delivery.drain();
    const record = encodeRecord({ at, took: Date.now() - at } satisfies Heartbeat);
    await session.save(Object.fromEntries(passed.map(([lane]) => [HEARTBEATS + lane, record])));
    await sleep(Math.max(0, at + HEARTBEAT_INTERVAL_MS - Date.now()), undefined, { signal: session.signal });
  }
}

/** A lane that has stopped gets no heartbeat, and must not hold up those of the others. */
function standing({ options, positions }: Session, [lane, goal]: [string, string]): 'passed' | 'behind' | 'stopped' {
  try {
    return options.source.reached(positions, { [lane]: goal }) ? 'passed' : 'behind';
  } catch (error) {
    if (hasCode(error, 'undecodable')) return 'stopped';
    throw error;
  }
}
