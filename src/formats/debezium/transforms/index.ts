import { TailraceError } from '../../../change/error.ts';
import type { Logger } from '../../../change/logger.ts';
import { textOf } from '../../connect/converter.ts';
import { constant, isNull, struct, type Datum } from '../../connect/datum.ts';
import { STRING } from '../../messages/source-block.ts';
import { andThen, type Draft, type Outcome, type Transform } from '../draft.ts';
import { adjustName, whole } from '../java.ts';
import type { DebeziumOptions, TransformOptions } from '../options.ts';
import { MESSAGE_VALUE } from '../side-topics.ts';
import { expandJson } from './expand.ts';
import { envelopeOf, renamed, requireField } from './fields.ts';
import { flatten } from './flatten.ts';
import { outbox } from './outbox.ts';

/** Applies the transforms in order, each to the messages that its `when` picks. */
export function transformChain(chain: DebeziumOptions['transforms'], log: Logger): Transform {
  const steps = chain.map((options): Transform => {
    const transform = transformOf(options, log);
    return (draft) => (applies(options.when, draft) ? transform(draft) : draft);
  });
  return (draft) => steps.reduce<Outcome>(andThen, draft);
}

function applies(when: TransformOptions['when'], { topic, value, headers }: Draft): boolean {
  if (!when) return true;
  const matches =
    (when.topic === undefined || whole(when.topic).test(topic)) &&
    (!when.tombstone || !value || isNull(value)) &&
    (when.header === undefined || headers.some(([name]) => name === when.header));
  return when.not ? !matches : matches;
}

function transformOf(options: TransformOptions, log: Logger): Transform {
  switch (options.type) {
    case 'outbox':
      return outbox(options, log);
    case 'flatten':
      return flatten(options);
    case 'merge_tables':
      return mergeTables(options);
    case 'decode_message':
      return decodeMessage(options);
    case 'route':
      return (draft) => ({ ...draft, topic: renamed(draft.topic, options.regex, options.to) ?? draft.topic });
    case 'extract':
      return (draft) => ({ ...draft, [options.from]: extract(draft[options.from], options.field, draft) });
    case 'drop':
      return () => undefined;
  }
}

function extract(parent: Datum | undefined, name: string, draft: Draft): Datum | undefined {
  if (!parent) return undefined;
  const schema = isNull(parent) ? parent.schema.fields?.find(({ field }) => field === name) : undefined;
  return schema ? constant(schema, null) : requireField(parent, name, 'extract', draft);
}

/** Debezium's `ByLogicalTableRouter`: several tables share a topic, and its schema names. */
function mergeTables(options: TransformOptions<'merge_tables'>): Transform {
  return (draft) => {
    const topic = renamed(draft.topic, options.regex, options.to);
    if (!topic) return draft;
    const named = ({ schema, ...rest }: Datum, suffix: string): Datum => ({
      ...rest,
      schema: { ...schema, name: adjustName(options.schema_names, `${topic}.${suffix}`) },
    });
    let { key, value } = draft;
    if (key?.fields && options.unique_keys) {
      const origin = options.key_regex && renamed(draft.topic, options.key_regex, options.key_to ?? '');
      key = struct(key.schema, [...key.fields, [options.key_field, constant(STRING, origin ?? draft.topic)]]);
    }
    const envelope = envelopeOf(draft);
    if (envelope) {
      const isRow = (name: string): boolean => name === 'before' || name === 'after';
      const fields = [...envelope].map(([name, field]) => [name, isRow(name) ? named(field, 'Value') : field] as const);
      value = named(struct(value!.schema, fields), 'Envelope');
    }
    return { ...draft, topic, key: key && named(key, 'Key'), value };
  };
}

/** Debezium's `DecodeLogicalDecodingMessageContent`: a logical message's JSON becomes the row of an insert. */
function decodeMessage(options: TransformOptions<'decode_message'>): Transform {
  return (draft) => {
    if (draft.value?.schema.name !== MESSAGE_VALUE) return draft;
    const fields = new Map(draft.value.fields);
    const read = textOf(fields.get('message')!.fields!.get('content')!);
    fields.delete('message');
    fields.set('op', constant(STRING, 'c'));
    const content: typeof read = (event) => Buffer.from(read(event) ?? '', 'base64').toString();
    return expandJson(content, undefined, options.keep_nulls, (after) => {
      if (!after) {
        throw new TailraceError('rejected', 'A logical message is not a JSON object that Connect has a schema for.', {
          remedy: 'Leave its prefix out of message_prefixes, and keep `binary` at bytes.',
        });
      }
      const value = struct({ name: `${MESSAGE_VALUE}.Envelope` }, [...fields, ['after', after]]);
      return { ...draft, key: undefined, value };
    });
  };
}
