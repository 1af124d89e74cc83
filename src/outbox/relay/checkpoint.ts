import type { Positions } from '../../change/source.ts';
import { sql } from '../sql/statement.ts';
import type { OutboxTable } from './outbox-table.ts';

/** While the log relay has a checkpoint, every pending row is in the log after it. */
export async function readCheckpoint({ store, name }: OutboxTable): Promise<Positions | undefined> {
  const [row] = await store.run(
    sql`SELECT ${store.dialect.text(sql`positions`)} AS saved FROM ${store.schema}.checkpoints WHERE outbox = ${name}`,
  );
  return row && (JSON.parse(row.saved!) as Positions);
}

export async function saveCheckpoint({ store, name }: OutboxTable, positions: Positions): Promise<void> {
  const json = JSON.stringify(positions);
  const insert = sql`INSERT INTO ${store.schema}.checkpoints (outbox, positions) VALUES (${name}, ${json})`;
  if (await store.dialect.insertNew(store.run, insert)) return;
  await store.run(sql`UPDATE ${store.schema}.checkpoints SET positions = ${json} WHERE outbox = ${name}`);
}

/** After a poll relay has been at work, the log holds events that were sent, and must not be followed blindly. */
export async function forgetCheckpoint({ store, name }: Pick<OutboxTable, 'store' | 'name'>): Promise<void> {
  await store.run(sql`DELETE FROM ${store.schema}.checkpoints WHERE outbox = ${name}`);
}
