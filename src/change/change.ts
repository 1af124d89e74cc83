import { randomUUID } from 'node:crypto';
import type { Row } from './row.ts';
import type { Table } from './table.ts';

/** `read` is a row that was copied from the table. It replaces whatever a sink holds under its key. */
export type Operation = 'insert' | 'update' | 'delete' | 'truncate' | 'read';

export interface Transaction {
  /** The xid or GTID. Empty for what a backfill sends. */
  readonly id: string;
  /** Names this commit among all others, and is the same on replay: PostgreSQL's commit LSN, or the GTID. */
  readonly commit: string | number | bigint;
  /** Microseconds since 1970. */
  readonly time: number;
  /** PostgreSQL: where the commit before this one ended. */
  readonly previous?: number | bigint | undefined;
  /** PostgreSQL: where this commit ends, once that has been read. */
  end?: number | bigint | undefined;
  /** PostgreSQL: the replication origin that it was applied from. */
  origin?: { readonly name: string; readonly lsn: string } | undefined;
  /** MySQL and MariaDB. */
  readonly binlog?: { readonly file: string; readonly serverId: number; readonly thread?: number | undefined };
}

export interface Change {
  readonly op: Operation;
  readonly table: Table;
  /**
   * Present on deletes, on updates that change the key, and on all updates if `table.oldRow` is whole. Its key is always
   * sent.
   */
  readonly before: Row | undefined;
  /** Present on inserts, updates and reads. Its key is always sent, and so is all that `before` could supply. */
  readonly after: Row | undefined;
  readonly transaction: Transaction;
  /** Its place in the transaction, counted before any filter. */
  readonly ordinal: number;
  /** Where the log holds it: a row's LSN, or a binlog event's offset. For display only, as it gives no order. */
  readonly offset: number | bigint;
  /** MySQL and MariaDB: its place in the binlog event. */
  readonly rowInEvent?: number;
  /** Columns of `after` that the log left out and that were read from the table later, so may be newer than the rest. */
  readonly reread?: readonly number[];
}

/** Stands in for a transaction where changes come from reading a table, not from the log. */
export function copyTransaction(): Transaction {
  return { id: '', commit: randomUUID(), time: Date.now() * 1000 };
}

/** A change that states how a key stands: it holds `row`, or, for a delete, nothing. */
export function stateChange(
  op: 'read' | 'delete' | 'truncate',
  table: Table,
  row: Row | undefined,
  transaction: Transaction,
  ordinal: number,
): Change {
  const isRead = op === 'read';
  return {
    op,
    table,
    before: isRead ? undefined : row,
    after: isRead ? row : undefined,
    transaction,
    ordinal,
    offset: 0,
  };
}

/** Is the same on replay. The time tells commits apart where a restored server uses a log position again. */
export function eventId({ transaction, ordinal }: Change): string {
  return `${transaction.commit}-${transaction.time}-${ordinal}`;
}
