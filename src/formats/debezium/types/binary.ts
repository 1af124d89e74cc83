import { logical } from '../../connect/schema.ts';
import { BASE64_URL, writeHexAsBase64 } from '../../json/write-base64.ts';
import { writeString } from '../../json/write-string.ts';
import { writeBase64, type ValueWriter } from '../../json/write-value.ts';
import { textWriter, type Codec, type Modes } from './codec.ts';

const PREFIX = '\\x'.length;

const WRITERS: Readonly<Record<Modes['binary'], ValueWriter>> = {
  bytes: writeBase64,
  base64: writeBase64,
  'base64-url-safe': (out, source, start, end) => writeHexAsBase64(out, source, start + PREFIX, end, BASE64_URL),
  hex: (out, source, start, end) => writeString(out, source, start + PREFIX, end),
};

export function binaryCodec({ binary }: Pick<Modes, 'binary'>): Codec {
  return { schema: { type: binary === 'bytes' ? 'bytes' : 'string' }, write: WRITERS[binary], zero: '\\x' };
}

/** Writes a cell's own text as if it were binary. */
export function opaqueCodec(modes: Modes): Codec {
  const { schema, write } = binaryCodec(modes);
  return {
    schema,
    zero: '',
    write(out, source, start, end) {
      const cell = Buffer.from(`\\x${source.toString('hex', start, end)}`);
      write(out, cell, 0, cell.length);
    },
  };
}

/** Little-endian, in at least `width` bytes. `read` gives the cell as a number. */
export function bitsCodec(length: number, width: number, read: (text: string) => bigint): Codec {
  if (length === 1)
    return { schema: { type: 'boolean' }, zero: '0', write: textWriter((text) => `${read(text) > 0n}`) };
  const toJson = (text: string): string => {
    const digits = read(text).toString(16).replace(/^0$/, '');
    const even = digits.padStart(Math.max(2 * width, digits.length + (digits.length % 2)), '0');
    return `"${Buffer.from(even, 'hex').reverse().toString('base64')}"`;
  };
  return { schema: logical('bytes', 'data.Bits', { length: `${length}` }), zero: '0', write: textWriter(toJson) };
}
