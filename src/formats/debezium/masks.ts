import { createHash } from 'node:crypto';
import { TailraceError } from '../../change/error.ts';
import type { Column } from '../../change/table.ts';
import type { ValueWriter } from '../json/write-value.ts';
import { serializedString, writeJavaText } from './java.ts';
import type { DebeziumOptions } from './options.ts';
import type { Codec } from './types/codec.ts';

export type Mask = DebeziumOptions['masks'][number];

/** `ifNull` is the JSON for a missing value, where the mask hides that too. */
export function masked(codec: Codec, column: Column, mask: Exclude<Mask, { omit: true }>): Codec & { ifNull?: string } {
  const length = Number(/(?:char|binary)[^(]*\((\d+)\)$/.exec(column.nativeType)?.[1] ?? Infinity);
  const withParameter = (parameter: Record<string, string>, write: ValueWriter): Codec => ({
    ...codec,
    schema: { ...codec.schema, parameters: { ...codec.schema.parameters, ...parameter } },
    write,
  });
  const changing =
    (change: (text: string) => string): ValueWriter =>
    (out, source, start, end) =>
      writeJavaText(out, change(source.toString('utf8', start, end)));
  const isText = codec.schema.type === 'string' && ['text', 'enum', 'json', 'uuid'].includes(column.type.kind);

  if ('truncate' in mask) {
    const { truncate } = mask;
    const parameter = { truncateLength: `${truncate}` };
    if (length <= truncate) return codec;
    if (isText)
      return withParameter(
        parameter,
        changing((text) => text.slice(0, truncate)),
      );
    if (column.type.kind !== 'bytes') return codec;
    const kept = '\\x'.length + 2 * truncate;
    return withParameter(parameter, (out, source, start, end) =>
      codec.write(out, source, start, Math.min(end, start + kept)),
    );
  }
  // Debezium calls such a column masked, and sends it in the clear.
  if (!isText) {
    throw new TailraceError('config', `Column ${column.name} cannot be masked, as ${column.nativeType} is not text.`, {
      remedy: 'Put it in exclude_columns, or take it out of masks.',
    });
  }
  if ('stars' in mask) {
    const stars = `"${'*'.repeat(mask.stars)}"`;
    return { ...withParameter({ masked: 'true' }, (out) => out.ascii(stars)), ifNull: stars };
  }
  const digest = (text: string): string =>
    createHash(mask.hash)
      .update(mask.salt)
      .update(mask.version === 1 ? serializedString(text) : text)
      .digest('hex');
  return withParameter(
    { masked: 'true' },
    changing((text) => digest(text).slice(0, length)),
  );
}
