import { together } from '../background.ts';
import { sql, type Statement } from '../sql/statement.ts';
import { forgetCheckpoint } from './checkpoint.ts';
import { Conveyor } from './conveyor.ts';
import { Leases, RENEW_MS } from './leases.ts';
import { Poller } from './poller.ts';
import type { Plan } from './plan.ts';

/** Relays until the signal aborts or anything fails. With `backlog`, only until no row matches that. */
export async function relayByPolling(plan: Plan, outer: AbortSignal, backlog?: Statement): Promise<void> {
  const { table, destination, pace, batchSize } = plan;
  const leases = new Leases(table.store, table.name, 'poll');

  const relay = async (signal: AbortSignal): Promise<void> => {
    const conveyor = new Conveyor(plan, signal);
    let poller: Poller | undefined;
    let balancedAt = -Infinity;
    try {
      while (!signal.aborted) {
        const polledAt = performance.now();
        if (polledAt - balancedAt >= RENEW_MS) {
          balancedAt = polledAt;
          if (await leases.balance(() => conveyor.finish())) poller = await takeOver(conveyor);
        }
        const found = (await poller?.poll()) ?? 'none';
        if (found === 'more') continue;
        await conveyor.finish();
        if (backlog && !(await table.has(backlog))) return;
        await pace.rest(polledAt, found === 'some', signal);
      }
    } finally {
      await conveyor.finish().catch(() => {});
    }
  };

  const takeOver = async (conveyor: Conveyor): Promise<Poller | undefined> => {
    if (leases.shards.length === 0) return undefined;
    await forgetCheckpoint(table);
    await destination.takeOver();
    return new Poller(
      table,
      conveyor,
      batchSize,
      sql`${table.inShards(leases.shards)} AND ${backlog ?? table.pending}`,
    );
  };

  try {
    await together(outer, relay, (signal) => leases.keep(signal));
  } finally {
    await leases.leave();
  }
}
