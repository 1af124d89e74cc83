import { TailraceError } from '../../change/error.ts';
import type { Batch, Database, Source } from '../../change/source.ts';
import { keyHashOf } from '../message.ts';
import { Conveyor } from './conveyor.ts';
import { entryReader } from './log-entries.ts';
import { nextBatch, type OpenLog } from './log-start.ts';
import type { Entry, OutboxTable } from './outbox-table.ts';
import type { Plan } from './plan.ts';

/**
 * Sends the pending rows that the log lacks, and no others: only the log knows the order of the later ones, among
 * themselves and among those that the application has deleted. Resolves to whether it has read on in the log.
 */
export async function sendUnlogged(
  plan: Plan,
  { source, database, first, rest }: OpenLog & { readonly source: Source; readonly database: Database },
  signal: AbortSignal,
): Promise<boolean> {
  const { table, batchSize } = plan;
  const backlog = await table.backlog();
  const entriesOf = entryReader(table.mapping);
  const logged = new Set<string>();
  const note = (batch: Batch): Batch => {
    for (const { ref } of entriesOf(batch.changes)) logged.add(ref);
    return batch;
  };
  let latest = note(first);

  async function* unlogged(): AsyncGenerator<Entry[]> {
    for await (const page of table.pages(backlog, batchSize)) {
      signal.throwIfAborted();
      const head = await database.head();
      while (!source.reached(latest.positions, head)) latest = note(await nextBatch(rest));
      yield page.filter(({ ref }) => !logged.has(ref));
    }
  }

  if (table.unordered) await requireOneToAKey(table, unlogged());
  const conveyor = new Conveyor(plan, signal);
  // A row can escape a pass if its place in the order changes.
  for (let found = true; found;) {
    found = false;
    try {
      for await (const entries of unlogged()) {
        found ||= entries.length > 0;
        await conveyor.add(entries);
      }
    } finally {
      await conveyor.finish();
    }
  }
  return latest !== first;
}

async function requireOneToAKey(table: OutboxTable, pages: AsyncIterable<Entry[]>): Promise<void> {
  const keys = new Set<string>();
  for await (const page of pages) {
    for (const entry of page) {
      const key = keyHashOf(entry);
      if (keys.has(key)) throw unknownOrder(table);
      keys.add(key);
    }
  }
}

function unknownOrder({ name, mapping }: OutboxTable): TailraceError {
  const message = `${name} holds events that the log lacks, several to a key, and no column tells their order.`;
  return new TailraceError('config', message, {
    remedy: `Delete those that were delivered before, or set "order_by" to a column that gives the order. "order_by: ${mapping.ref.name}" sends them in the order of that key.`,
  });
}
