import { TailraceError } from '../../change/error.ts';
import type { KafkaOptions } from '../kafka/options.ts';
import { join, raw, sql } from '../sql/statement.ts';
import type { OutboxTable } from './outbox-table.ts';

/** Chooses the published events that fit all that is given. */
export interface ReplaySelection {
  /** Events created at this time or later. */
  readonly since?: Date | undefined;
  /** Events created before this time. */
  readonly until?: Date | undefined;
  readonly key?: string | undefined;
  readonly aggregate?: string | undefined;
}

/** Sends published events again, in order and with their ids. Resolves to how many. */
export async function replay(table: OutboxTable, to: KafkaOptions, selection: ReplaySelection): Promise<number> {
  const { mapping, store, name } = table;
  const { dialect } = store;
  if (!mapping.publishedAt || (mapping.own && !(await table.has(sql`NOT (${table.pending})`)))) {
    throw new TailraceError('config', `${name} holds no published events to replay.`, {
      remedy: 'Set a retention, such as "retention: 7d". Without one, events are deleted as soon as they are sent.',
    });
  }
  const conditions = [sql`NOT (${table.pending})`];
  for (const [time, comparison] of [
    [selection.since, '>='],
    [selection.until, '<'],
  ] as const) {
    if (!time) continue;
    if (Number.isNaN(time.getTime()))
      throw new TailraceError('usage', 'A time to replay from or to is not a valid date.');
    const column = table.column(mapping.createdAt ?? mapping.publishedAt);
    conditions.push(sql`${dialect.epochMs(column, !mapping.own)} ${raw(comparison)} ${time.getTime()}`);
  }
  if (selection.key !== undefined) conditions.push(sql`${dialect.text(table.column(mapping.key))} = ${selection.key}`);
  if (selection.aggregate !== undefined)
    conditions.push(sql`${dialect.text(table.column(mapping.aggregate))} = ${selection.aggregate}`);

  const publisher = new (await import('../kafka/publisher.ts')).Publisher(to);
  let sent = 0;
  try {
    for await (const entries of table.pages(join(conditions, ' AND '), 5000)) {
      await publisher.publishAll(entries);
      sent += entries.length;
    }
    return sent;
  } finally {
    publisher.close();
  }
}
