import type { Positions } from '../../change/source.ts';
import { sql } from '../sql/statement.ts';
import type { OutboxTable } from './outbox-table.ts';

type Named = Pick<OutboxTable, 'store' | 'name'>;

/** Where the log begins for a user's table that has no checkpoint yet. Rows that the application deletes are only there. */
export interface Start {
  readonly format: 1;
  readonly positions: Positions;
  /** Why the log before it is gone, until someone has accepted that. */
  readonly gap?: string | undefined;
  /** The pending rows from before it have been sent. */
  readonly drained?: boolean;
}

const startKeyOf = ({ name }: Named): string => `${name} start`;

/** While the log relay has a checkpoint, every pending row is in the log after it. */
export const readCheckpoint = (table: Named): Promise<Positions | undefined> => read(table, table.name);

export const saveCheckpoint = (table: Named, positions: Positions): Promise<void> => save(table, table.name, positions);

/** If there is one, the checkpoint does not count. */
export const readStart = (table: Named): Promise<Start | undefined> => read(table, startKeyOf(table));

export async function saveStart(table: Named, start: Start): Promise<void> {
  await save(table, startKeyOf(table), start);
  await forget(table, table.name);
}

export const forgetStart = (table: Named): Promise<void> => forget(table, startKeyOf(table));

/** After a poll relay has been at work, the log holds events that were sent, and must not be followed blindly. */
export async function forgetCheckpoint(table: Named): Promise<void> {
  await forget(table, table.name);
  await forgetStart(table);
}

async function read<Saved>({ store }: Named, key: string): Promise<Saved | undefined> {
  const [row] = await store.run(
    sql`SELECT ${store.dialect.text(sql`positions`)} AS saved FROM ${store.schema}.checkpoints WHERE outbox = ${key}`,
  );
  return row && (JSON.parse(row.saved!) as Saved);
}

async function save({ store }: Named, key: string, content: object): Promise<void> {
  const json = JSON.stringify(content);
  const insert = sql`INSERT INTO ${store.schema}.checkpoints (outbox, positions) VALUES (${key}, ${json})`;
  if (await store.dialect.insertNew(store.run, insert)) return;
  await store.run(sql`UPDATE ${store.schema}.checkpoints SET positions = ${json} WHERE outbox = ${key}`);
}

async function forget({ store }: Named, key: string): Promise<void> {
  await store.run(sql`DELETE FROM ${store.schema}.checkpoints WHERE outbox = ${key}`);
}
