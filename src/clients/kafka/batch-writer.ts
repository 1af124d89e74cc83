import { crc32c } from '@node-rs/crc32';
import { ByteWriter, type Literal } from '../../formats/byte-writer.ts';
import { ATTRIBUTES, BATCH, MAGIC } from './batch-layout.ts';
import { LZ4, lz4Blocks, lz4Bound, lz4Frame } from './lz4.ts';

/** Below this, compressing takes longer than sending what it would save. */
const COMPRESS_FROM = 4096;
/** Records are compressed whenever this much has gathered, while it is still in the processor's cache. */
const PACK_FROM = 60_000;
/** A length comes before what it measures, so room is left for it: this much fits 64 to 8,191. */
const LONG_GUESS = 2;
const SHORT_GUESS = 1;
const NULL_LENGTH = -1;
const NOWHERE = -1;
const NO_HEADER = Buffer.alloc(BATCH.records);

/** Builds one record batch in place. A record is `begin`, its value, any headers, and `end`. */
export class BatchWriter {
  /** The records that are not compressed yet, which always include the last. */
  readonly #out = new ByteWriter(COMPRESS_FROM);
  readonly #blocks: Buffer[] = [];
  #packedSize = 0;
  count = 0;
  #firstTime = 0;
  #maxTime = 0;
  #time = 0;
  #recordAt = 0;
  #keyAt = 0;
  /** The bytes of the last record, from its key on. */
  #contentSize = 0;
  #fieldAt = NOWHERE;
  #fieldGuess = 0;
  #headersAt = 0;
  #headers = 0;

  /** What it would take if nothing could be compressed. */
  get size(): number {
    return BATCH.records + lz4Bound(this.#packedSize + this.#out.length);
  }

  get capacity(): number {
    return this.#out.bytes.length;
  }

  begin(key: ByteWriter | undefined, hasValue: boolean, time: number): ByteWriter {
    const out = this.#out;
    this.#openRecord(time);
    this.#varint(key ? key.length : NULL_LENGTH);
    if (key) out.append(key);
    this.#headers = 0;
    return this.#openField(hasValue, LONG_GUESS);
  }

  header(name: Literal, hasValue: boolean): ByteWriter {
    this.#closeField();
    if (this.#headers++ === 0) this.#headersAt = this.#leave(SHORT_GUESS);
    this.#varint(name.length);
    this.#out.literal(name);
    return this.#openField(hasValue, SHORT_GUESS);
  }

  end(): void {
    this.#closeField();
    if (this.#headers === 0) this.#varint(0);
    else this.#fill(this.#headersAt, SHORT_GUESS, this.#headers);
    this.#closeRecord();
  }

  /** Takes the last record out, and adds it to another batch. */
  moveLastTo(other: BatchWriter): void {
    other.#openRecord(this.#time);
    other.#out.copy(this.#out.bytes, this.#out.length - this.#contentSize, this.#out.length);
    other.#closeRecord();
    this.#out.length = this.#recordAt;
    this.count--;
  }

  /** Returns the batch, lacking only its `stamp`, and starts an empty one. */
  seal(): Buffer {
    const isPacked = this.#packedSize + this.#out.length >= COMPRESS_FROM;
    if (isPacked) this.#pack();
    const batch = Buffer.concat([NO_HEADER, ...(isPacked ? lz4Frame(this.#blocks.splice(0)) : [this.#out.contents()])]);
    batch.writeBigInt64BE(0n, BATCH.baseOffset);
    batch.writeInt32BE(batch.length - BATCH.leaderEpoch, BATCH.length);
    batch.writeInt32BE(-1, BATCH.leaderEpoch);
    batch[BATCH.magic] = MAGIC;
    batch.writeInt16BE(isPacked ? LZ4 : 0, BATCH.attributes);
    batch.writeInt32BE(this.count - 1, BATCH.lastOffsetDelta);
    batch.writeBigInt64BE(BigInt(this.#firstTime), BATCH.firstTime);
    batch.writeBigInt64BE(BigInt(this.#maxTime), BATCH.maxTime);
    batch.writeInt32BE(this.count, BATCH.count);
    this.#out.length = this.#packedSize = this.count = 0;
    return batch;
  }

  #pack(): void {
    this.#blocks.push(...lz4Blocks(this.#out.contents()));
    this.#packedSize += this.#out.length;
    this.#out.length = 0;
  }

  #openRecord(time: number): void {
    if (this.#out.length >= PACK_FROM) this.#pack();
    if (this.count === 0) this.#firstTime = this.#maxTime = time;
    else if (time > this.#maxTime) this.#maxTime = time;
    this.#time = time;
    this.#recordAt = this.#leave(LONG_GUESS);
    // A record's attributes are unused.
    this.#out.byte(0);
    this.#varint(time - this.#firstTime);
    this.#varint(this.count++);
    this.#keyAt = this.#out.length;
  }

  #closeRecord(): void {
    this.#contentSize = this.#out.length - this.#keyAt;
    this.#fill(this.#recordAt, LONG_GUESS, this.#out.length - this.#recordAt - LONG_GUESS);
  }

  #openField(hasValue: boolean, guess: number): ByteWriter {
    if (!hasValue) this.#varint(NULL_LENGTH);
    this.#fieldAt = hasValue ? this.#leave(guess) : NOWHERE;
    this.#fieldGuess = guess;
    return this.#out;
  }

  #closeField(): void {
    if (this.#fieldAt === NOWHERE) return;
    this.#fill(this.#fieldAt, this.#fieldGuess, this.#out.length - this.#fieldAt - this.#fieldGuess);
  }

  #leave(room: number): number {
    this.#out.reserve(room);
    return (this.#out.length += room) - room;
  }

  /** Puts a count where room was left for it, and moves what follows if the room does not fit. */
  #fill(at: number, room: number, count: number): void {
    const out = this.#out;
    const needed = count < 64 ? 1 : count < 8192 ? 2 : Math.ceil((33 - Math.clz32(count)) / 7);
    if (needed !== room) {
      out.reserve(needed);
      out.bytes.copyWithin(at + needed, at + room, out.length);
      out.length += needed - room;
    }
    putVarint(out.bytes, at, count);
  }

  #varint(value: number): void {
    const out = this.#out;
    out.reserve(10);
    out.length = putVarint(out.bytes, out.length, value);
  }
}

/** Zigzag, as in Protocol Buffers. Returns where it ends. */
function putVarint(bytes: Buffer, at: number, value: number): number {
  let rest = value < 0 ? -2 * value - 1 : 2 * value;
  for (; rest > 127; rest = rest < 2 ** 30 ? rest >> 7 : Math.floor(rest / 128)) bytes[at++] = (rest & 127) | 128;
  bytes[at] = rest;
  return at + 1;
}

export interface ProducerIdentity {
  readonly producerId: bigint;
  readonly producerEpoch: number;
}

/** Says who sends a sealed batch, and where it falls among theirs. */
export function stamp(batch: Buffer, sender: ProducerIdentity, sequence: number, isTransactional: boolean): void {
  if (isTransactional)
    batch.writeInt16BE(batch.readInt16BE(BATCH.attributes) | ATTRIBUTES.transactional, BATCH.attributes);
  batch.writeBigInt64BE(sender.producerId, BATCH.producerId);
  batch.writeInt16BE(sender.producerEpoch, BATCH.producerEpoch);
  batch.writeInt32BE(sequence, BATCH.firstSequence);
  batch.writeUInt32BE(crc32c(batch.subarray(BATCH.attributes)), BATCH.crc);
}
