import type { Obstacle } from '../../change/backlog.ts';
import { formatBytes } from '../format-bytes.ts';
import { formatSeconds } from '../format-seconds.ts';
import type { OutboxStatus } from '../outbox.ts';
import type { Attempt } from './attempt.ts';

/** The figures are absent if the outbox cannot be read. */
export interface OutboxReport extends Partial<OutboxStatus> {
  /** Each needs a person. */
  readonly problems: readonly Obstacle[];
}

export function judgeOutbox(
  { value, failure }: Attempt<OutboxStatus>,
  isOurs: boolean,
  maxLagSeconds: number,
): OutboxReport {
  return failure ? { problems: [failure] } : { ...value, problems: [...problemsOf(value, isOurs, maxLagSeconds)] };
}

function* problemsOf(status: OutboxStatus, isOurs: boolean, maxLagSeconds: number): Generator<Obstacle> {
  const { relay, relays, oldestAgeMs = 0, retainedBytes, deadLetters, sagas, groupsError } = status;
  if (isOurs && relays === 0) yield { message: 'No relay is running.', remedy: 'Start "tailrace run".' };
  if (oldestAgeMs > maxLagSeconds * 1000) {
    const message = `The oldest pending event has waited ${formatSeconds(oldestAgeMs / 1000)}.`;
    yield { message, remedy: relays > 0 ? 'Read the relay\'s log, and run "tailrace doctor".' : undefined };
  }
  if (retainedBytes !== undefined && ((isOurs && relay === 'poll') || relays === 0)) {
    yield {
      message: `The log relay's slot lies unread, and keeps ${formatBytes(retainedBytes)} of WAL.`,
      remedy: 'If that relay is not coming back, run "tailrace teardown outbox".',
    };
  }
  if (deadLetters.parked > 0) {
    yield {
      message: `Dead letters that have used up their attempts: ${deadLetters.parked}.`,
      remedy: 'See "tailrace dead-letters list", then retry or discard them.',
    };
  }
  if (sagas.stuck > 0) yield { message: `Sagas that are stuck: ${sagas.stuck}.`, remedy: 'See "tailrace sagas".' };
  if (groupsError) yield { message: `The consumers' lag is unknown. ${groupsError}` };
}
