import { textOf } from '../../connect/converter.ts';
import { constant, isNull, struct, type Datum } from '../../connect/datum.ts';
import { optional } from '../../connect/schema.ts';
import { STRING } from '../../messages/source-block.ts';
import type { Header, Transform } from '../draft.ts';
import type { TransformOptions } from '../options.ts';
import { envelopeOf, requireField } from './fields.ts';

/** Debezium's `ExtractNewRecordState`: the value becomes the row itself. */
export function flatten(options: TransformOptions<'flatten'>): Transform {
  const { deletes, route_by: routeBy } = options;
  const rewrites = deletes.startsWith('rewrite');
  const addedFields = options.add_fields.map((text) => reference(text, options.field_prefix));
  const addedHeaders = options.add_headers.map((text) => reference(text, options.header_prefix));

  return (draft) => {
    if (!draft.value) {
      if (deletes !== 'rewrite-with-tombstone' && deletes !== 'keep-tombstone') return undefined;
      const ops = addedHeaders.filter(({ field }) => field === 'op');
      return { ...draft, headers: [...draft.headers, ...ops.map(({ name }): Header => [name, constant(STRING, 'd')])] };
    }
    const envelope = envelopeOf(draft);
    if (!envelope) return draft;
    const after = envelope.get('after')!;
    const isDelete = isNull(after);
    const row = isDelete ? envelope.get('before')! : after;
    if (isNull(row) || (isDelete && (deletes === 'drop' || deletes === 'keep-tombstone'))) return undefined;

    let value: Datum | undefined = deletes === 'tombstone' ? after : undefined;
    if (!isDelete || rewrites) {
      const marks: Header[] = rewrites ? [['__deleted', constant(optional(STRING), `${isDelete}`)]] : [];
      value = struct({ name: row.schema.name }, [...row.fields!, ...marks, ...resolve(addedFields, envelope)]);
    }
    const flat = { ...draft, value, headers: [...draft.headers, ...resolve(addedHeaders, envelope)] };
    if (routeBy === undefined) return flat;
    const read = textOf(requireField(row, routeBy, 'flatten', draft));
    return { choose: (event) => read(event) ?? '', branch: (topic) => (topic.trim() ? { ...flat, topic } : flat) };
  };
}

interface Reference {
  readonly parent: string | undefined;
  readonly field: string;
  readonly name: string;
}

function reference(text: string, prefix: string): Reference {
  const [path = '', alias] = text.split(':');
  const [first = '', second] = path.split('.');
  const name = prefix + (alias ?? path.replace('.', '_'));
  if (second !== undefined) return { parent: first, field: second, name };
  if (/^(op|ts_[mun]s)$/.test(first)) return { parent: undefined, field: first, name };
  return { parent: /^(id|(total|data_collection)_order)$/.test(first) ? 'transaction' : 'source', field: first, name };
}

function resolve(references: readonly Reference[], envelope: ReadonlyMap<string, Datum>): Header[] {
  return references.flatMap(({ parent: parentName, field, name }): Header[] => {
    const parent = envelope.get(parentName ?? '');
    const schema = parent?.schema.fields?.find((member) => member.field === field);
    const found = schema ? (parent!.fields?.get(field) ?? constant(schema, null)) : envelope.get(field);
    return found ? [[name, { ...found, schema: { ...found.schema, optional: true, default: undefined } }]] : [];
  });
}
