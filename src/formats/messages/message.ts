import type { Change } from '../../change/change.ts';
import { UNSENT, type Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import type { ByteWriter, Literal } from '../byte-writer.ts';

/**
 * Takes messages, one at a time: `begin`, the value, any headers, `end`. Value and headers are written straight into the
 * outlet's own buffer, so their bytes are never copied. A field ends at the next call.
 */
export interface Outlet {
  /** `key` holds just the key, until the next `begin`. Returns where to append the value; a tombstone has none. */
  begin(topic: string, key: ByteWriter | undefined, hasValue: boolean, placement?: Placement): ByteWriter;
  /** Returns where to append the header's value. Without `hasValue`, it is null. */
  header(name: Literal, hasValue: boolean): ByteWriter;
  /** `change` is the message's cause, for an error to name. */
  end(change: Change): void;
}

/** Overrides what the producer would choose. */
export interface Placement {
  readonly partition?: number | undefined;
  /** Milliseconds since 1970. */
  readonly timestamp?: number | undefined;
}

/** Turns changes into Kafka messages. */
export interface Encoder {
  /** Absent if the rows themselves choose their topics. */
  topicOf(table: Table): string | undefined;
  /** `midTransaction`: more changes of the last transaction will follow. */
  encode(changes: readonly Change[], outlet: Outlet, midTransaction?: boolean): void;
  /** It counts each transaction's events, so it must get all of one, and be told where it ends. */
  readonly seesCommits: boolean;
  /** How often to call `heartbeat`, if at all. */
  readonly heartbeatMs: number | undefined;
  heartbeat(outlet: Outlet): void;
}

/** Debezium's letters: create, update, delete, read, truncate. */
export type Op = 'c' | 'u' | 'd' | 'r' | 't';

export const OPS = { insert: 'c', update: 'u', delete: 'd', read: 'r', truncate: 't' } as const;

/** One envelope's worth of a change. A key change makes two. */
export interface Event {
  readonly op: Op;
  readonly before: Row | undefined;
  readonly after: Row | undefined;
  readonly change: Change;
  /** When it is encoded, in milliseconds since 1970. */
  readonly now: number;
}

/** The bytes of one table's keys and values. */
export interface Serializer {
  key(out: ByteWriter, row: Row): void;
  value(out: ByteWriter, event: Event): void;
}

/** JSON or Avro. It is called once for each `Table` object, at its first change. */
export type Format = (table: Table, topic: string) => Serializer;

/** The headers that Tailrace writes. */
export const HEADERS = {
  /** Unique to the message, and the same on replay. */
  id: 'tailrace.id',
  /** A JSON array of the columns of `after` that were read from the table later. */
  reread: 'tailrace.reread',
  /** A JSON array of the columns that `after` leaves out, as the log did and their row is gone. */
  unsent: 'tailrace.unsent',
  /** On the delete and the tombstone of a key change: the other key, in JSON. */
  newKey: '__debezium.newkey',
  /** On the create of a key change. */
  oldKey: '__debezium.oldkey',
} as const;

/** The content of the `unsent` header. */
export function unsentColumns({ table, after }: Change): string {
  return JSON.stringify(table.columns.filter((_, column) => after!.start(column) === UNSENT).map(({ name }) => name));
}
