import { copyTransaction, stateChange, type Change } from '../../change/change.ts';
import { hasCode } from '../../change/error.ts';
import { Row } from '../../change/row.ts';
import type { Table } from '../../change/table.ts';
import { offsetsAt } from '../../clients/kafka/admin.ts';
import type { Cluster } from '../../clients/kafka/cluster.ts';
import { readRanges, type Fetched, type ReaderOptions } from '../../clients/kafka/partition-reader.ts';
import type { KafkaRecord } from '../../clients/kafka/record.ts';
import type { TopicWriter } from '../../clients/kafka/topic-writer.ts';
import { ByteWriter } from '../../formats/byte-writer.ts';
import type { Decoder } from '../../formats/messages/decoder.ts';
import type { Serializer } from '../../formats/messages/message.ts';

/** Reads a topic from its start, or from these offsets, to where it ended when it was opened. */
export type TopicScan = (from?: ReadonlyMap<number, number>) => AsyncIterable<Fetched>;

export async function openScan(options: ReaderOptions, cluster: Cluster, writer: TopicWriter): Promise<TopicScan> {
  const { outflows } = writer;
  const places = outflows.map(({ topic, partition }) => ({ topic, partition }));
  const [starts, ends] = [await offsetsAt(cluster, places, 'start'), await offsetsAt(cluster, places, 'committed end')];
  // A commit is acknowledged before its markers are written.
  const ours = outflows.map(({ offset, committed }) => (options.uncommitted ? offset : committed));
  const ranges = starts.map((start, at) => ({ ...start, end: Math.max(ends[at]!.offset, ours[at]!) }));
  return (from) =>
    readRanges(
      options,
      ranges.map((range) => ({ ...range, offset: from?.get(range.partition) ?? range.offset })),
    );
}

/** How one table's messages are read, and how its keys are written now. */
export interface Reading {
  readonly table: Table;
  readonly decoder: Decoder;
  readonly serializer: Serializer;
  /** Whether the topic may hold truncates. */
  readonly truncates: boolean;
}

/** A keyed table's messages since its last truncate, as reads and deletes. */
export async function* readBack(scan: TopicScan, reading: Reading): AsyncGenerator<Change[]> {
  const { table } = reading;
  const transaction = copyTransaction();
  const statesOf = keyedStates(reading);
  for await (const { records } of scan(reading.truncates ? await afterTruncates(scan, reading) : undefined)) {
    const changes: Change[] = [];
    const add: Add = (op, row) => void changes.push(stateChange(op, table, row, transaction, 0));
    for (const record of records) statesOf(record, add);
    yield changes;
  }
}

type Add = (op: 'read' | 'delete', row: Row) => void;
type States = (record: KafkaRecord, add: Add) => void;

function keyedStates({ table, decoder, serializer }: Reading): States {
  const written = new ByteWriter();
  // A key that is spelt otherwise is another key to Kafka, which no write of ours would replace.
  const isKeyOf = (row: Row | undefined, key: Buffer): row is Row => {
    if (!row || table.key.some((column) => row.start(column) < 0)) return false;
    written.clear();
    serializer.key(written, row);
    return key.compare(written.bytes, 0, written.length) === 0;
  };
  const nulls = Row.of(table.columns.map(() => null));
  return ({ key, value }, add) => {
    if (!key) return;
    const envelope = value && unlessForeign(() => decoder.value(value));
    if (isKeyOf(envelope?.after, key)) return add('read', envelope.after);
    const keyRow = unlessForeign(() => decoder.key(key));
    if (!isKeyOf(keyRow, key)) return;
    if (!value || envelope?.op === 'delete') add('delete', keyRow);
    // Something that is not its row stands under this key, which a repair will put right.
    else add('read', keyRow.over(nulls));
  };
}

async function afterTruncates(scan: TopicScan, { decoder }: Reading): Promise<Map<number, number>> {
  const offsets = new Map<number, number>();
  for await (const { partition, records } of scan()) {
    const last = records.findLast(
      ({ key, value }) => !key && value && unlessForeign(() => decoder.value(value))?.op === 'truncate',
    );
    if (last) offsets.set(partition, last.offset + 1);
  }
  return offsets;
}

function unlessForeign<T>(decode: () => T): T | undefined {
  try {
    return decode();
  } catch (error) {
    if (hasCode(error, 'undecodable')) return undefined;
    throw error;
  }
}
