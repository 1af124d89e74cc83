import type { Change } from '../../change/change.ts';
import { qualifiedName } from '../../change/table.ts';
import type { ByteWriter } from '../byte-writer.ts';
import { constant, datum, struct, type Datum } from '../connect/datum.ts';
import { fieldsOf, optional, type Schema } from '../connect/schema.ts';
import { NO_TRANSACTION } from '../messages/envelope.ts';
import type { Event, Outlet } from '../messages/message.ts';
import { INT64, STRING, writeCommitMillis } from '../messages/source-block.ts';
import type { Draft, Sender } from './draft.ts';
import { inHashOrder } from './java.ts';
import { connectorStruct } from './side-topics.ts';

const COLLECTIONS: Schema = {
  type: 'array',
  items: {
    type: 'struct',
    fields: fieldsOf({ data_collection: STRING, event_count: INT64 }),
    optional: true,
    name: 'event.collection',
    version: 1,
  },
  optional: true,
};

/** Not so for copied rows, messages outside a transaction, and MySQL's truncates, which are DDL. */
export function isInTransaction({ op, table, transaction }: Change): boolean {
  if (table.dialect === 'postgresql') return transaction.id !== '';
  return transaction.binlog !== undefined && op !== 'truncate';
}

/** Counts the events of each transaction, and tells of its start and end. */
export class Transactions {
  /** The envelope's `transaction`, for the event that was counted last. */
  readonly block: Datum;
  readonly #sendBegin: Sender;
  readonly #sendEnd: Sender;
  readonly #counts = new Map<string, number>();
  #last: Event | undefined;
  #total = 0;
  #inTable = 0;

  constructor(topic: string, senderOf: (draft: Draft) => Sender) {
    const total = datum(INT64, (out) => out.integer(this.#total));
    this.block = struct(NO_TRANSACTION.schema, [
      ['id', idDatum(false)],
      ['total_order', total],
      ['data_collection_order', datum(INT64, (out) => out.integer(this.#inTable))],
    ]);
    const sender = (isEnd: boolean): Sender => {
      const id = idDatum(isEnd);
      const value = connectorStruct('common.TransactionMetadataValue', {
        status: constant(STRING, isEnd ? 'END' : 'BEGIN'),
        id,
        event_count: datum(optional(INT64), ...(isEnd ? total.json : ['null'])),
        data_collections: datum(COLLECTIONS, isEnd ? (out) => this.#writeCounts(out) : 'null'),
        ts_ms: datum(INT64, writeCommitMillis),
      });
      return senderOf({ topic, key: connectorStruct('common.TransactionMetadataKey', { id }), value, headers: [] });
    };
    this.#sendBegin = sender(false);
    this.#sendEnd = sender(true);
  }

  count(outlet: Outlet, event: Event): void {
    const { table, transaction } = event.change;
    if (this.#last?.change.transaction.commit !== transaction.commit) {
      this.end(outlet);
      this.#sendBegin(outlet, event);
    }
    this.#last = event;
    this.#total++;
    const name = qualifiedName(table);
    this.#counts.set(name, (this.#inTable = (this.#counts.get(name) ?? 0) + 1));
  }

  /** Ends the open transaction, if there is one. */
  end(outlet: Outlet): void {
    if (this.#last) this.#sendEnd(outlet, this.#last);
    this.#last = undefined;
    this.#total = 0;
    this.#counts.clear();
  }

  #writeCounts(out: ByteWriter): void {
    const counts = inHashOrder([...this.#counts]).map(([name, count]) => ({
      data_collection: name,
      event_count: count,
    }));
    out.text(JSON.stringify(counts));
  }
}

/** On PostgreSQL, Debezium joins the xid to the LSN of the record at hand. */
function idDatum(isEnd: boolean): Datum {
  return datum(STRING, (out, { change: { table, transaction, offset } }) => {
    const { id, commit, end } = transaction;
    out.text(
      JSON.stringify(table.dialect === 'postgresql' ? `${id}:${isEnd ? (end ?? commit) : offset}` : id || commit),
    );
  });
}
