import { ByteWriter } from '../../byte-writer.ts';
import type { Schema } from '../../connect/schema.ts';
import type { ValueWriter } from '../../json/write-value.ts';
import { writeJavaString } from '../java.ts';
import type { DebeziumOptions } from '../options.ts';

/** How Debezium writes one type. */
export interface Codec {
  readonly schema: Schema;
  readonly write: ValueWriter;
  /** The cell whose encoding stands in where a required column has no value. */
  readonly zero: string;
  /** The JSON of that stand-in, where it is not what `write` would give. */
  readonly zeroJson?: string;
  /** `write` may throw `Unconvertible`. */
  readonly partial?: boolean | undefined;
}

export interface Modes extends DebeziumOptions {
  /** Precise decimals are written as JSON numbers. */
  readonly numeric: boolean;
  /** The row was read from the table. On MySQL that changes the spelling of some values. */
  readonly copied: boolean;
  /** Deals with what a partial writer throws, as `unconvertible` says. */
  readonly guard: (write: ValueWriter) => ValueWriter;
}

/** The chosen mode cannot hold this value. The message says what kind of value it is. */
export class Unconvertible extends Error {}

export function stringCodec(schema: Schema = { type: 'string' }): Codec {
  return { schema, write: writeJavaString, zero: '' };
}

/** For types too rare to be worth writing byte by byte. */
export function textWriter(toJson: (text: string) => string): ValueWriter {
  return (out, source, start, end) => out.text(toJson(source.toString('utf8', start, end)));
}

/** The JSON of one canonical cell. */
export function render(write: ValueWriter, text: string): string {
  const [out, bytes] = [new ByteWriter(64), Buffer.from(text)];
  write(out, bytes, 0, bytes.length);
  return out.contents().toString();
}
