import { crc32c } from '@node-rs/crc32';
import { decompress as zstdDecompress } from 'fzstd';
import { ATTRIBUTES, BATCH, MAGIC } from './batch-layout.ts';
import { compressionsAlgorithms, compressionsAlgorithmsByBitmask, Reader } from './library.ts';
import { readLz4Frame } from './lz4.ts';
import { KafkaRecord, RecordCursor } from './record.ts';

/** Java's producer frames its snappy blocks, after this mark and two version numbers. */
const XERIAL = { mark: Buffer.from('\x82SNAPPY\0', 'latin1'), headerSize: 16 };

export interface AbortedTransaction {
  readonly producerId: bigint;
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
  const aborting = new Set<bigint>();
  const batches: StoredBatch[] = [];
  for (let rest = fetched; rest.length >= BATCH.records;) {
    const size = Math.max(BATCH.leaderEpoch + rest.readInt32BE(BATCH.length), BATCH.records);
    if (size > rest.length) break;
    const next = Number(rest.readBigInt64BE(BATCH.baseOffset)) + rest.readInt32BE(BATCH.lastOffsetDelta) + 1;
    const attributes = rest.readInt16BE(BATCH.attributes);
    const producerId = rest.readBigInt64BE(BATCH.producerId);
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
  const baseOffset = Number(batch.readBigInt64BE(BATCH.baseOffset));
  const firstTime = Number(batch.readBigInt64BE(BATCH.firstTime));
  const appendTime = attributes & ATTRIBUTES.appendTime ? Number(batch.readBigInt64BE(BATCH.maxTime)) : undefined;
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

function inflate(bitmask: number, packed: Buffer): Buffer {
  const codec = compressionsAlgorithmsByBitmask[bitmask];
  if (!codec) throw new Error(`Its compression, number ${bitmask}, is unknown.`);
  // The library's lz4 keeps the memory of each damaged frame, and in the end fails on sound ones.
  if (codec === compressionsAlgorithms.lz4) return readLz4Frame(packed);
  // The library's zstd is Node's, which has one only from version 22 on.
  if (!codec.available) return Buffer.from(zstdDecompress(packed));
  const isFramed =
    codec === compressionsAlgorithms.snappy && XERIAL.mark.equals(packed.subarray(0, XERIAL.mark.length));
  if (!isFramed) return codec.decompressSync(packed);
  const frames = Reader.from(packed.subarray(XERIAL.headerSize));
  const blocks: Buffer[] = [];
  while (frames.remaining > 0) blocks.push(codec.decompressSync(frames.readBytes(false)));
  return Buffer.concat(blocks);
}
