import { TailraceError } from '../../change/error.ts';
import type { Source } from '../../change/source.ts';
import { LONGEST_PAUSE_MS, pause } from '../background.ts';
import { DeadLetters } from '../consume/dead-letters.ts';
import { readCheckpoint, readStart } from './checkpoint.ts';
import { Leases } from './leases.ts';
import { gapIn } from './log-start.ts';
import type { OutboxTable } from './outbox-table.ts';
import { relayNameOf } from './plan.ts';

/** A relay that is waiting out an outage is without its leases between tries. */
const UNRELAYED_GRACE_MS = LONGEST_PAUSE_MS + 1000;
const MAX_POLL_MS = 200;

export type HasArrived = () => Promise<boolean>;

/** Gives a test of whether all that is committed now has been sent, by whichever relay. `source` is a log relay's. */
export async function arrivalTest(table: OutboxTable, source: Source | undefined): Promise<HasArrived> {
  if (!source || table.mapping.own) {
    const backlog = await table.backlog();
    return async () => !(await table.has(backlog));
  }
  // The application may have deleted its rows, so only the relay's place in the log tells.
  const goal = await source.mark();
  return async () => {
    const checkpoint = await readCheckpoint(table);
    if (checkpoint && source.reached(checkpoint, goal)) return true;
    // Has an idle relay save its place.
    await source.mark();
    return false;
  };
}

/** Fails if nobody relays the table. */
export async function awaitArrival(table: OutboxTable, hasArrived: HasArrived, signal: AbortSignal): Promise<void> {
  const leases = new Leases(table.store, table.name, 'poll');
  const began = performance.now();
  for (let tries = 0; !(await hasArrived()); tries++) {
    if (performance.now() - began > UNRELAYED_GRACE_MS) {
      const gap = (await readStart(table))?.gap;
      if (gap !== undefined) throw gapIn(table.name, gap);
      if ((await leases.relays(UNRELAYED_GRACE_MS)) === 0) {
        throw new TailraceError('setup', `Nobody is relaying ${table.name}.`, { remedy: 'Start "tailrace run".' });
      }
    }
    await pause(Math.min(1.4 ** tries, MAX_POLL_MS), signal);
    signal.throwIfAborted();
  }
}

/** An event that the relay has parked has left the table, but has not arrived. */
export async function requireNoneParked(table: OutboxTable): Promise<void> {
  const [letter] = await new DeadLetters(table.store).list({ consumer: relayNameOf(table), limit: 1 });
  if (!letter) return;
  throw new TailraceError('rejected', `Event ${letter.event.id} was not delivered. ${letter.error}`, {
    remedy: 'See "tailrace dead-letters list", then retry or discard it.',
  });
}
