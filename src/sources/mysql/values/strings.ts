import { isUtf8 } from 'node:buffer';
import { viewOf } from '../../../change/data-view.ts';
import { TailraceError } from '../../../change/error.ts';
import type { ByteWriter } from '../../../formats/byte-writer.ts';

const HEX_PAIRS = Uint16Array.from({ length: 256 }, (_, byte) =>
  Buffer.from(byte.toString(16).padStart(2, '0')).readUInt16LE(),
);
const LOOP_LIMIT = 256;
const MAX_BINARY_BYTES = 256 << 20;

/** Copies the text if it is short and all ASCII, and says whether it did. */
export function copyAscii(out: ByteWriter, bytes: Buffer, start: number, end: number): boolean {
  if (end - start > LOOP_LIMIT) return false;
  out.reserve(end - start);
  const view = viewOf(bytes);
  const target = out.view;
  let from = start;
  let to = out.length;
  let bits = 0;
  for (; from + 4 <= end; from += 4, to += 4) {
    const word = view.getInt32(from, true);
    bits |= word;
    target.setInt32(to, word, true);
  }
  while (from < end) bits |= out.bytes[to++] = bytes[from++]!;
  if (bits & 0x80808080) return false;
  out.length = to;
  return true;
}

/** MySQL's UTF-8 lets lone surrogates in. They become U+FFFD. */
export function writeUtf8(out: ByteWriter, bytes: Buffer, start: number, end: number): void {
  if (copyAscii(out, bytes, start, end)) return;
  const text = bytes.subarray(start, end);
  if (isUtf8(text)) out.copy(text);
  else out.text(text.toString());
}

export function writeBytes(out: ByteWriter, bytes: Buffer, start: number, end: number): void {
  if (end - start > MAX_BINARY_BYTES) {
    throw new TailraceError('limit', `A binary value has ${end - start} bytes, and the limit is 256 MiB.`, {
      remedy: 'List its column in "exclude_columns".',
    });
  }
  out.ascii('\\x');
  out.reserve(2 * (end - start));
  const { view } = out;
  let to = out.length;
  for (let from = start; from < end; from++, to += 2) view.setUint16(to, HEX_PAIRS[bytes[from]!]!, true);
  out.length = to;
}
