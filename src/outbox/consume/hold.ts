import { storable, type Message } from '../message.ts';
import { raw, sql, type Run, type Statement } from '../sql/statement.ts';
import type { Store } from '../sql/store.ts';

export const MAX_ERROR_LENGTH = 4000;

export interface Hold {
  readonly message: Message;
  /** Null if it holds nothing back. */
  readonly keyHash: string | null;
  readonly attempts: number;
  readonly error: string | null;
  /** Null if it is parked. */
  readonly retryInMs: number | null;
}

/** Puts an event last in its key's line. All in the line are due, but only the first is ever run. */
export async function hold({ dialect, schema }: Store, run: Run, consumer: string, entry: Hold): Promise<void> {
  const { payload, ...envelope } = entry.message;
  const { id, aggregate, key, type, headers } = envelope;
  await run(sql`
    INSERT INTO ${schema}.dead_letters (consumer, key_hash, event_id, envelope, payload, attempts, error, retry_at)
    VALUES (${consumer}, ${entry.keyHash}, ${storable(id, 255)}, ${JSON.stringify({ id, aggregate, key, type, headers })},
      ${dialect.bytes(payload === null ? null : Buffer.from(payload))}, ${entry.attempts},
      ${entry.error && storable(entry.error, MAX_ERROR_LENGTH)},
      ${entry.retryInMs === null ? raw('NULL') : dialect.now(entry.retryInMs)})`);
}

export function messageColumns({ dialect }: Store): Statement {
  return sql`${dialect.text(sql`envelope`)} AS envelope, ${dialect.hex(sql`payload`)} AS payload`;
}

export function messageOfRow({ envelope, payload }: Record<string, string | null>): Message {
  return { ...(JSON.parse(envelope!) as Message), payload: payload === null ? null : Buffer.from(payload!, 'hex') };
}
