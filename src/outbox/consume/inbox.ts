import { UUID } from '../emitter.ts';
import { digest, keyHashOf, type Message } from '../message.ts';
import { frequent, sql, type Run } from '../sql/statement.ts';
import type { Store } from '../sql/store.ts';

const PRUNE_ROWS = 5000;

/** Only a UUID is unique by itself: the serial ids of two services' tables collide. */
export function inboxIdOf(message: Message): string {
  return UUID.test(message.id) ? message.id : storedId(`${keyHashOf(message)}:${message.id}`);
}

/** An id of any length and content, in a form that the column holds exactly. */
export function storedId(id: string): string {
  return /^[!-~]{1,200}$/.test(id) ? id : `hash ${digest(JSON.stringify(id))}`;
}

/** Resolves to false if the id is there already. If another transaction is recording it, waits to see whether it commits. */
export function record({ dialect, schema }: Store, run: Run, consumer: string, id: string): Promise<boolean> {
  return dialect.insertNew(
    run,
    frequent(sql`INSERT INTO ${schema}.inbox (consumer, event_id) VALUES (${consumer}, ${id})`),
  );
}

export async function isRecorded({ schema, run }: Store, consumer: string, id: string): Promise<boolean> {
  return (
    (await run(sql`SELECT '' AS one FROM ${schema}.inbox WHERE consumer = ${consumer} AND event_id = ${id}`)).length > 0
  );
}

export async function pruneInbox(store: Store, consumer: string, ageMs: number, signal?: AbortSignal): Promise<void> {
  const { dialect, schema, run } = store;
  const where = sql`consumer = ${consumer} AND received_at < ${dialect.now(-ageMs)}`;
  const rows = { table: sql`${schema}.inbox`, key: sql`consumer, event_id`, where, limit: PRUNE_ROWS };
  while (!signal?.aborted && (await dialect.changeSome(run, rows)));
}
