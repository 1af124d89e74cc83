import { TailraceError } from '../../change/error.ts';
import { reshaper, type Reshape } from '../../change/reshape.ts';
import type { Row } from '../../change/row.ts';
import type { Selection } from '../../change/selection.ts';
import type { TableNews } from '../../change/source.ts';
import type { Table } from '../../change/table.ts';
import type { KafkaRecord } from '../../clients/kafka/record.ts';
import { isSame } from '../../clients/kafka/schema-history.ts';
import type { Schema } from '../../formats/connect/schema.ts';
import { debeziumReader, hasSchema, type DebeziumMessage } from '../../formats/debezium/read-message.ts';
import { fieldType } from '../../formats/debezium/read-value.ts';
import { plainReader } from '../../formats/json/read-value.ts';
import { JsonScanner } from '../../formats/json/scanner.ts';
import { createDecoder, type Envelope } from '../../formats/messages/decoder.ts';
import { keyless, TOO_NEW, type Feed } from './feed.ts';
import { narrow, reshaped } from './narrow.ts';

/** A layout, and the commit time of the first change that was seen in it. */
interface Layout {
  readonly table: Table;
  readonly since: number;
}

/**
 * A topic that Debezium wrote, with a schema in each record. Partitions reach a new schema at different times, so the
 * latest by commit time stands, and older records are fitted to it by their columns' names.
 */
export class DebeziumFeed implements Feed {
  readonly version = 0;
  readonly #topic: string;
  readonly #selection: Selection;
  readonly #keepsUnsent: boolean;
  readonly #readMessage = debeziumReader();
  #reshapes = new WeakMap<Table, Reshape>();
  #current: Layout | undefined;
  #next: Layout | undefined;

  constructor(
    topic: string,
    saved: readonly Pick<TableNews, 'table' | 'memo'>[],
    selection: Selection,
    keepsUnsent: boolean,
  ) {
    this.#topic = topic;
    this.#selection = selection;
    this.#keepsUnsent = keepsUnsent;
    for (const { table, memo } of saved) {
      const { topic: its, since = 0 } = (memo ?? {}) as { topic?: string; since?: number };
      if (its === topic) this.#current = { table, since };
    }
  }

  get table(): Table | undefined {
    return this.#current?.table;
  }

  news(): TableNews[] {
    return this.#current
      ? [{ table: this.#current.table, memo: { topic: this.#topic, since: this.#current.since } }]
      : [];
  }

  start(): number {
    return 0;
  }

  read(record: KafkaRecord, _partition: number, followsHole: boolean): Envelope | typeof TOO_NEW | undefined {
    const { key, value } = record;
    if (!value) {
      if (!followsHole || !key || !this.table) return undefined;
      return { op: 'delete', before: keyRow(this.table, key), after: undefined, time: record.timestamp * 1000 };
    }
    const message = this.#readMessage(key, value);
    if (!message || message.op === 'truncate') return this.table && message;
    const reshape = this.#reshapes.get(message.table) ?? this.#fit(message);
    if (!reshape) return TOO_NEW;
    const envelope = reshaped(message, reshape);
    if (this.#keepsUnsent && message.op === 'update') return envelope;
    if (envelope.after?.isWhole() ?? true) return envelope;
    throw new TailraceError(
      'undecodable',
      'It has a placeholder for a large value. Give its table REPLICA IDENTITY FULL.',
    );
  }

  barrier(): readonly number[] | undefined {
    return this.#next && [];
  }

  advance(): void {
    [this.#current, this.#next] = [this.#next, undefined];
    this.#reshapes = new WeakMap();
  }

  #fit({ table: written, time }: DebeziumMessage): Reshape | undefined {
    const current = this.#current;
    if (!current) this.#selection.checkColumns(written);
    const own = narrow(written, this.#selection);
    if (own.key.length === 0) throw keyless(own, 'Give it a key, or list it in "exclude_tables".');
    const reshape = current && reshaper(written, current.table);
    // Times tie within a transaction, and for a whole second on MariaDB. So wider types and new columns count too.
    const isWider = time === current?.since && !reshape && reshaper(current.table, written);
    const asLatest = withColumnsOf(own, current?.table);
    const table = !current || time > current.since || isWider ? asLatest : withColumnsOf(current.table, own);
    if (!current || !isSame(table, current.table)) {
      this.#next = { table, since: Math.max(time, current?.since ?? 0) };
      return undefined;
    }
    if (!reshape)
      throw new TailraceError('undecodable', "Its columns' types are older than the sink's, and do not fit.");
    if (isSame(asLatest, current.table)) this.#reshapes.set(written, reshape);
    return reshape;
  }
}

/** A schema does not tell a dropped column from a renamed one, so the sink keeps both. */
function withColumnsOf(table: Table, other: Table | undefined): Table {
  const more = other?.columns.filter(({ name }) => !table.columns.some((column) => column.name === name)) ?? [];
  return { ...table, columns: [...table.columns, ...more] };
}

/** Reads a key, with its embedded schema or without. */
function keyRow(table: Table, key: Buffer): Row {
  let fields: Schema['fields'];
  let payload = key;
  const json = new JsonScanner(key);
  if (hasSchema(key)) {
    json.members((name) => {
      const start = json.at;
      json.skip();
      if (name === 'payload') payload = key.subarray(start, json.at);
      else ({ fields } = JSON.parse(key.toString('utf8', start, json.at)) as Schema);
    });
  }
  const readers = new Map(fields?.map((field) => [field.field, fieldType(field).read]));
  return createDecoder(table, { readerOf: ({ name, type }) => readers.get(name) ?? plainReader(type) }).key(payload);
}
