import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, messageOf } from '../../change/error.ts';
import type { Message } from '../message.ts';
import type { Soon } from '../schema.ts';
import { hasDriverCode, isFleeting, swallowedError } from '../sql/error-code.ts';
import { sql, type Run } from '../sql/statement.ts';

const RERUNS = 6;
const ABORTED = /^25P02$/;
/** Prisma ends a transaction that takes too long. */
const TOO_SLOW = /^P2028$/;

/** What an event does in a transaction. */
export interface Work<Tx> {
  /** Takes the locks that it needs, if any, and gives the rest. It runs no user's code, and may be rolled back. */
  open(message: Message, tx: Tx): Soon<Act>;
  /** If such an event fails, the later ones of its key need not wait for it. */
  readonly passable?: boolean;
}

/** `isLast`: nothing follows it in the transaction. */
export type Act = (isLast: boolean) => Promise<unknown>;

/** Thrown by work that is to be rolled back, and replaced by other work in a new transaction. */
export class Instead<Tx> extends Error {
  readonly work: Work<Tx>;

  constructor(work: Work<Tx>) {
    super('The work was replaced.');
    this.work = work;
  }
}

/** Runs a transaction again if it lost a deadlock, a serialization race or its connection: no fault of its own. */
export async function rerunFleeting<Tx, Result = void>(
  transaction: (instead: Work<Tx> | undefined) => Promise<Result>,
): Promise<Result> {
  let instead: Work<Tx> | undefined;
  for (let rerun = 0; ; rerun++) {
    try {
      return await transaction(instead);
    } catch (error) {
      if (error instanceof Instead) instead = error.work;
      else if (rerun < RERUNS && isFleeting(error)) await sleep(Math.random() * 5 * 2 ** rerun);
      else throw error;
    }
  }
}

/** Rethrows what ended a transaction's work. Some drivers give a lost connection no code, so the connection is asked. */
export async function diagnose(error: unknown, run: Run): Promise<never> {
  if (error instanceof Instead || isFleeting(error) || hasCode(error, 'unavailable')) throw error;
  if (hasDriverCode(error, ABORTED)) throw swallowedError(error);
  const isLost = await run(sql`SELECT '' AS up`).then(
    () => false,
    (answer: unknown) => !hasDriverCode(answer, ABORTED) && !hasDriverCode(answer, TOO_SLOW),
  );
  throw isLost ? Object.assign(new Error(messageOf(error), { cause: error }), { code: 'CONNECTION_LOST' }) : error;
}
