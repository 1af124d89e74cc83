import type { Logger } from '../../change/logger.ts';
import { linkedTo, repeat } from '../background.ts';
import { Dispatcher, PRUNE_INBOX_MS, type Subscription } from '../consume/dispatcher.ts';
import type { Destination } from './destination.ts';
import type { OutboxTable } from './outbox-table.ts';

/** Delivers straight to consumers in this process. With `early`, retries do not wait for their backoff. */
export function handlerDestination(
  table: OutboxTable,
  subscriptions: readonly Subscription[],
  { log, early = false }: { log: Logger; early?: boolean },
): Destination {
  const dispatchers = subscriptions.map((subscription) => new Dispatcher(subscription));
  let first = true;

  const prune = async (signal: AbortSignal): Promise<void> => {
    // A row that is still pending may have been handled already, at any time since it was written.
    const ageMs = await table.oldestAgeMs();
    if (ageMs === undefined && (await table.has(table.pending))) return;
    for (const dispatcher of dispatchers) await dispatcher.prune(ageMs ?? 0, signal);
  };

  return {
    batchSize: 500,
    overlaps: false,
    async send(messages, signal) {
      const isFirst = first;
      first = false;
      const results = await Promise.allSettled(
        dispatchers.map(async (dispatcher) => {
          const lane = linkedTo(signal);
          await (isFirst ? dispatcher.deliverFirst(messages, lane) : dispatcher.deliver(messages, lane)).finally(() =>
            lane.abort(),
          );
        }),
      );
      for (const result of results) if (result.status === 'rejected') throw result.reason;
    },
    takeOver: () => Promise.resolve(),
    async tend(signal) {
      const pruning = repeat(PRUNE_INBOX_MS, () => prune(signal), { signal, log, subject: 'Pruning the inbox' });
      await Promise.all([pruning, ...dispatchers.map((dispatcher) => dispatcher.tend(signal))]);
    },
    runDue: async (signal) =>
      (await Promise.all(dispatchers.map((dispatcher) => dispatcher.runDue(signal, early)))).includes(true),
    close: () => Promise.resolve(),
  };
}
