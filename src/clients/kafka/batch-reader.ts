import { gunzipSync } from 'node:zlib';
import { crc32c } from '@node-rs/crc32';
import { lz4Decompress, snappyDecompress } from '@platformatic/wasm-utils';
import { decompress as zstdDecompress } from 'fzstd';
import { ATTRIBUTES, BATCH, CODECS, MAGIC } from './batch-layout.ts';
import { KafkaRecord, RecordCursor } from './record.ts';
import { bytes, Cursor, readInt64 } from './wire.ts';

/** Java's producer frames its snappy blocks, after this mark and two version numbers. */
const XERIAL = { mark: Buffer.from('\x82SNAPPY\0', 'latin1'), headerSize: 16 };
const MAX_INFLATED_BYTES = 256 * 2 ** 20;

export interface AbortedTransaction {
  readonly producerId: number;
  readonly firstOffset: number;
}

/** One batch as it was fetched, still compressed. */
export interface StoredBatch {
  readonly bytes: Buffer;
  /** The offset after it. Compaction may have removed its last records. */
  readonly next: number;
  /** False for transaction markers and aborted records, which take up offsets but are not for readers. */
  readonly isData: boolean;
}

/** Splits a fetch's answer into batches. The broker may have cut the last one short. */
export function splitBatches(fetched: Buffer, aborted: readonly AbortedTransaction[]): StoredBatch[] {
  const ahead = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const aborting = new Set<number>();
  const batches: StoredBatch[] = [];
  for (let rest = fetched; rest.length >= BATCH.records;) {
    const size = Math.max(BATCH.leaderEpoch + rest.readInt32BE(BATCH.length), BATCH.records);
    if (size > rest.length) break;
    const next = readInt64(rest, BATCH.baseOffset) + rest.readInt32BE(BATCH.lastOffsetDelta) + 1;
    const attributes = rest.readInt16BE(BATCH.attributes);
    const producerId = readInt64(rest, BATCH.producerId);
    while ((ahead.at(-1)?.firstOffset ?? Infinity) < next) aborting.add(ahead.pop()!.producerId);
    if (attributes & ATTRIBUTES.control) aborting.delete(producerId);
    const isAborted = (attributes & ATTRIBUTES.transactional) !== 0 && aborting.has(producerId);
    batches.push({ bytes: rest.subarray(0, size), next, isData: !(attributes & ATTRIBUTES.control) && !isAborted });
    rest = rest.subarray(size);
  }
  return batches;
}

/** Adds the batch's records from offset `from` on to `records`, and returns the bytes that they keep alive. */
export function readRecords(batch: Buffer, from: number, records: KafkaRecord[]): number {
  if (batch[BATCH.magic] !== MAGIC) throw new Error('It is in a format from before Kafka 0.11.');
  if (crc32c(batch.subarray(BATCH.attributes)) !== batch.readUInt32BE(BATCH.crc))
    throw new Error('Its checksum is wrong.');
  const attributes = batch.readInt16BE(BATCH.attributes);
  const baseOffset = readInt64(batch, BATCH.baseOffset);
  const firstTime = readInt64(batch, BATCH.firstTime);
  const appendTime = attributes & ATTRIBUTES.appendTime ? readInt64(batch, BATCH.maxTime) : undefined;
  const count = batch.readInt32BE(BATCH.count);
  if (count === 0) return 0;
  const cursor = new RecordCursor(inflate(attributes & ATTRIBUTES.codec, batch.subarray(BATCH.records)), 0);
  for (let left = count; left > 0; left--) {
    const end = cursor.varint() + cursor.at;
    // A record's attributes are unused.
    cursor.at++;
    const time = firstTime + cursor.varint();
    const record = new KafkaRecord(cursor, baseOffset + cursor.varint(), appendTime ?? time);
    if (cursor.at !== end) throw new RangeError('A record is not as long as it says.');
    if (record.offset >= from) records.push(record);
  }
  return cursor.bytes.length;
}

function inflate(codec: number, packed: Buffer): Buffer {
  switch (codec) {
    case CODECS.none:
      return packed;
    case CODECS.gzip:
      return gunzipSync(packed, { maxOutputLength: MAX_INFLATED_BYTES });
    case CODECS.snappy:
      return inflateSnappy(packed);
    case CODECS.lz4:
      return lz4Decompress(packed);
    case CODECS.zstd: {
      const plain = zstdDecompress(packed);
      return Buffer.from(plain.buffer, plain.byteOffset, plain.length);
    }
    default:
      throw new Error(`Its compression, number ${codec}, is unknown.`);
  }
}

function inflateSnappy(packed: Buffer): Buffer {
  if (!packed.subarray(0, XERIAL.mark.length).equals(XERIAL.mark)) return snappyDecompress(packed);
  const cursor = new Cursor(packed.subarray(XERIAL.headerSize));
  const blocks: Buffer[] = [];
  while (cursor.at < cursor.bytes.length) blocks.push(snappyDecompress(bytes.read(cursor)));
  return Buffer.concat(blocks);
}
