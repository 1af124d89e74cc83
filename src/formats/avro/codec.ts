import { isUtf8 } from 'node:buffer';
import { NULL } from '../../change/row.ts';
import type { ByteWriter } from '../byte-writer.ts';
import { writeBytes, writeLong, type AvroInput } from './binary.ts';

export type AvroSchema = string | readonly AvroSchema[] | { readonly [attribute: string]: unknown };

/** Between a cell's canonical text and one Avro type. */
export interface TypeCodec {
  readonly schema: AvroSchema;
  /** The type cannot hold every value, such as a date of `infinity`. */
  readonly isPartial?: boolean;
  /** A partial type returns false for such a value. */
  write(out: ByteWriter, bytes: Buffer, start: number, end: number): boolean | void;
  read(input: AvroInput, out: ByteWriter): void;
}

/** The same, for a field: a union with null if need be, and with string for what a partial type cannot hold. */
export interface FieldCodec {
  readonly schema: AvroSchema;
  /** A negative `start` is null. */
  write(out: ByteWriter, bytes: Buffer, start: number, end: number): void;
  /** Returns where in `out` the text starts, or `NULL`. */
  read(input: AvroInput, out: ByteWriter): number;
}

/** Past this length, native code checks and copies a string sooner than a loop. */
const LOOP_LIMIT = 64;

export const stringCodec: TypeCodec = {
  schema: 'string',
  write: writeBytes,
  read(input, out) {
    const { bytes } = input;
    const start = input.skipBytes();
    if (input.at - start > LOOP_LIMIT) {
      const text = bytes.subarray(start, input.at);
      return isUtf8(text) ? out.whole(text) : input.fail('UTF-8');
    }
    out.reserve(input.at - start);
    let bits = 0;
    for (let at = start; at < input.at; at++) bits |= out.bytes[out.length++] = bytes[at]!;
    if (bits > 127 && !isUtf8(bytes.subarray(start, input.at))) input.fail('UTF-8');
  },
};

export function fieldCodec(type: TypeCodec, isNullable: boolean): FieldCodec {
  const branches = [...(isNullable ? [undefined] : []), type, ...(type.isPartial ? [stringCodec] : [])];
  const typed = branches.indexOf(type);
  const isUnion = branches.length > 1;
  return {
    schema: isUnion ? branches.map((branch) => branch?.schema ?? 'null') : type.schema,
    write(out, bytes, start, end) {
      if (start < 0) return writeLong(out, 0);
      const { length } = out;
      if (isUnion) writeLong(out, typed);
      if (type.write(out, bytes, start, end) !== false) return;
      out.length = length;
      writeLong(out, typed + 1);
      writeBytes(out, bytes, start, end);
    },
    read(input, out) {
      const index = isUnion ? input.int() : 0;
      if (index === 0 && isNullable) return NULL;
      const { length } = out;
      (branches[index] ?? input.fail("a union's branch")).read(input, out);
      return length;
    },
  };
}
