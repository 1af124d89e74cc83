import { TailraceError } from '../../change/error.ts';
import type { Logger } from '../../change/logger.ts';
import { milliseconds, type Duration } from '../duration.ts';
import { requireMigrated } from '../sql/migrate.ts';
import type { Store } from '../sql/store.ts';
import type { Destination } from './destination.ts';
import { columnNamed, readMapping, type TableOptions } from './mapping.ts';
import { OutboxTable } from './outbox-table.ts';
import type { Pace } from './pace.ts';

export interface ReadingOptions extends TableOptions {
  /** `poll`, the default, queries the table. `log` reads its inserts from the WAL or the binlog, and needs `url`. */
  readonly relay?: 'poll' | 'log' | undefined;
  /** The database, reached directly, not through a pooler. */
  readonly url?: string | undefined;
  /** Keeps published rows for this long, for `replay`. By default they are deleted at once. */
  readonly retention?: Duration | undefined;
  /** The longest rest between polls. They come sooner when there are events. */
  readonly interval?: Duration | undefined;
  /** The most rows that one poll takes. */
  readonly batchSize?: number | undefined;
  /** For polling a table that has no sequence column: a column whose order is good enough. */
  readonly orderBy?: string | undefined;
  /** What the log relay of your own table does after a lost slot or binlog. By default it stops: deleted rows are gone. */
  readonly afterGap?: 'stop' | 'drain' | undefined;
}

/** All that a relay works with. */
export interface Plan {
  readonly table: OutboxTable;
  readonly destination: Destination;
  readonly batchSize: number;
  readonly pace: Pace;
  readonly drainsAfterGap: boolean;
  readonly log: Logger;
  readonly onSent?: ((count: number) => void) | undefined;
}

/** The name under which a table's relays keep dead letters. No consumer can have it. */
export const relayNameOf = (table: { name: string }): string => `relay:${table.name}`;

export async function openTable(store: Store, options: ReadingOptions): Promise<OutboxTable> {
  await requireMigrated(store);
  const mapping = await readMapping(store, options);
  const name = `${mapping.schema}.${mapping.name}`;
  const order = options.orderBy === undefined ? undefined : columnNamed(mapping.all, options.orderBy);
  if (options.orderBy !== undefined && !order) {
    throw new TailraceError('config', `The outbox table ${name} has no column "${options.orderBy}" to order by.`);
  }
  if (options.retention !== undefined && !mapping.publishedAt) {
    throw new TailraceError('config', `A retention is set, but ${name} has no published_at column to mark rows in.`, {
      remedy: 'Add that column, a timestamp that may be NULL, or remove the retention.',
    });
  }
  const retentionMs = options.retention === undefined ? undefined : milliseconds(options.retention);
  return new OutboxTable(store, mapping, { order, retentionMs });
}

export function requireOrder({ mapping, name, table, store }: OutboxTable, { relay, orderBy }: ReadingOptions): void {
  if (relay === 'log' || orderBy) return;
  const numbered = mapping.sequence ?? mapping.all.find(({ blocksFrom }) => blocksFrom);
  if (numbered && !numbered.blocksFrom) return;
  const column =
    store.dialect.name === 'mysql'
      ? 'BIGINT NOT NULL AUTO_INCREMENT UNIQUE'
      : 'bigint GENERATED ALWAYS AS IDENTITY UNIQUE';
  const [cause, cure] = numbered
    ? [
        `gets the numbers in ${numbered.name} in blocks (CACHE or INCREMENT above 1)`,
        `let the database number each row, not an ORM's pool of ids, and run: ALTER SEQUENCE ${numbered.blocksFrom} CACHE 1 INCREMENT 1`,
      ]
    : ['has no sequence column', `add the column: ALTER TABLE ${table.parts[0]} ADD COLUMN seq ${column}`];
  throw new TailraceError('config', `${name} ${cause}, so polling cannot tell the order of its events.`, {
    remedy: [
      'Choose one of these:',
      '  - set "relay: log", which follows the order of commits;',
      `  - ${cure};`,
      `  - set "order_by: ${mapping.createdAt?.name ?? 'created_at'}", and accept that events close in time may change places.`,
    ].join('\n'),
  });
}
