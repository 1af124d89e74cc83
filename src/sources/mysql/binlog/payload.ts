import { Decompress } from 'fzstd';
import { TailraceError } from '../../../change/error.ts';
import { ByteQueue } from '../packets.ts';
import { bodyOf, Header, type Event } from './event.ts';
import { malformed } from './input.ts';

const END_OF_HEADER = 0;
const COMPRESSION_FIELD = 2;
const ZSTD = 0;
const ZSTD_MAGIC = 0xfd2fb528;
const SINGLE_SEGMENT = 0x20;
/** What zstd's highest level uses. */
const MAX_WINDOW = 128 << 20;
/** Four bytes can stand for 128 KiB, so little is fed at a time. */
const PIECE = 512;

/** The events in one of MySQL's compressed transactions, unpacked as they are asked for. */
export function* unpack(payload: Event): Generator<Event, undefined> {
  const body = bodyOf(payload);
  let compression = ZSTD;
  for (let field = body.packed(); field !== END_OF_HEADER; field = body.packed()) {
    const value = body.slice(body.packed());
    if (field === COMPRESSION_FIELD) compression = value[0]!;
  }
  const data = body.slice();
  const queue = new ByteQueue();
  const zstd = compression === ZSTD ? new Decompress((block) => queue.push(Buffer.from(block))) : undefined;
  if (zstd) checkWindow(data);

  for (let at = 0; at < data.length; at += PIECE) {
    const piece = data.subarray(at, at + PIECE);
    try {
      if (zstd) zstd.push(piece, at + PIECE >= data.length);
      else queue.push(piece);
    } catch (error) {
      throw malformed('a compressed transaction', error);
    }
    while (queue.has(Header.length)) {
      const size = queue.bytes.readUInt32LE(queue.at + Header.size);
      if (size < Header.length || size > 2 ** 30) throw malformed('a compressed transaction');
      if (!queue.has(size)) break;
      const { bytes, at: start } = queue;
      queue.at += size;
      yield { type: bytes[start + Header.type]!, bytes, start, end: start + size, offset: payload.offset };
    }
  }
  if (queue.has(1)) throw malformed('a compressed transaction');
}

/** The decompressor allocates whatever window a frame asks for. */
function checkWindow(frame: Buffer): void {
  if (frame.length < 10 || frame.readUInt32LE() !== ZSTD_MAGIC) throw malformed('a compressed transaction');
  const sizeBytes = 1 << (frame[4]! >> 6);
  const window =
    frame[4]! & SINGLE_SEGMENT ? frame.readUIntLE(5, Math.min(sizeBytes, 5)) : 2 ** (10 + (frame[5]! >> 3));
  if (window > MAX_WINDOW) {
    throw new TailraceError('limit', 'A compressed transaction needs a window of more than 128 MiB.');
  }
}
