import { TailraceError } from '../change/error.ts';
import type { Logger } from '../change/logger.ts';
import type { AnyTables, RowChange } from '../sinks/custom/row-change.ts';
import type { Config } from './config.ts';
import { tailrace, type Stoppable } from './tailrace.ts';

type CustomSink = Extract<NonNullable<Config['sinks']>[string], { type: 'custom' }>;

export interface ChangesOptions extends Pick<Config, 'name' | 'source'>, Omit<CustomSink, 'type' | 'write'>, Stoppable {
  /** Ends once all that is committed now has been yielded. */
  readonly once?: boolean;
  readonly log?: Logger;
}

interface Offer {
  readonly changes: RowChange[];
  done(): void;
  refuse(error: Error): void;
}

/**
 * Yields the tables' rows and then their changes, as the sink `changes`. A change is acknowledged only after the loop's
 * body is done with it, so the last few come again after a crash, a throw or a `break`.
 */
export async function* changes<Tables = AnyTables>(options: ChangesOptions): AsyncGenerator<RowChange<Tables>, void> {
  const { name, source, signal, once, log, ...settings } = options;
  const left = new AbortController();
  const unfinished = new TailraceError('unavailable', 'The loop was left.');
  let offer: Offer | undefined;
  let ended = false;
  let wake = (): void => {};

  const write = (batch: RowChange[]): Promise<void> =>
    new Promise((done, refuse) => {
      if (left.signal.aborted) return refuse(unfinished);
      offer = { changes: batch, done, refuse };
      wake();
    });
  const app = tailrace({ name, source, sinks: { changes: { ...settings, type: 'custom', write } } }, { log });
  const running = app.run({ once, signal: AbortSignal.any([left.signal, ...(signal ? [signal] : [])]) });
  const end = (): void => {
    ended = true;
    wake();
  };
  running.then(end, end);

  try {
    while (!ended) {
      if (!offer) await new Promise<void>((resolve) => (wake = resolve));
      for (const change of offer?.changes ?? []) {
        if (signal?.aborted) return;
        yield change as RowChange<Tables>;
      }
      offer?.done();
      offer = undefined;
    }
  } finally {
    left.abort();
    offer?.refuse(unfinished);
    await running.finally(() => app.close());
  }
}
