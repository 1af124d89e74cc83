import { setTimeout as sleep } from 'node:timers/promises';
import type { Obstacle } from '../../change/backlog.ts';
import { TailraceError } from '../../change/error.ts';
import { faultOf } from '../../change/finding.ts';

const PATIENCE_MS = 8000;

export type Attempt<T> =
  { readonly value: T; readonly failure?: never } | { readonly value?: never; readonly failure: Obstacle };

/** Makes a read that neither throws nor hangs. While a silent server owes an answer, it is not asked again. */
export function attempting<Arguments extends unknown[], T>(
  subject: string,
  read: (...parameters: Arguments) => Promise<T>,
): (...parameters: Arguments) => Promise<Attempt<T>> {
  let pending: Promise<T> | undefined;
  return async (...parameters) => {
    if (!pending) {
      const answer = read(...parameters);
      const forget = (): void => (pending = undefined);
      answer.then(forget, forget);
      pending = Promise.race([answer, timeOut(subject)]);
    }
    try {
      return { value: await pending };
    } catch (error) {
      const { message, remedy = 'Run "tailrace doctor".' } = faultOf(error);
      return { failure: { message, remedy } };
    }
  };
}

async function timeOut(subject: string): Promise<never> {
  await sleep(PATIENCE_MS, undefined, { ref: false });
  throw new TailraceError('unavailable', `${subject} does not answer.`);
}
