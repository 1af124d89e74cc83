import { TailraceError } from '../../change/error.ts';
import { QUOTE } from '../ascii.ts';
import { ByteWriter, Literal } from '../byte-writer.ts';
import { JsonScanner } from '../json/scanner.ts';
import type { Event } from '../messages/message.ts';
import { compile, isNull, type Datum, type EventWriter } from './datum.ts';
import { printSchema } from './schema.ts';

/** Connect's `JsonConverter` with and without `schemas.enable`, its `StringConverter`, and its `ByteArrayConverter`. */
export type ConverterName = 'json_with_schema' | 'json' | 'string' | 'bytes';

/** A key, a value or a header. `write` may be called only after `prepare` has said that it is not null. */
export interface Output {
  readonly prepare: (event: Event) => boolean;
  readonly write: EventWriter;
}

const NOTHING: Output = { prepare: () => false, write: () => {} };
const always = (): boolean => true;
const scratch = new ByteWriter();

export function convert(value: Datum | undefined, converter: ConverterName): Output {
  if (!value) return NOTHING;
  if (converter === 'json') return { prepare: always, write: compile(value.json) };
  if (converter === 'json_with_schema') {
    return {
      prepare: always,
      write: compile([`{"schema":${printSchema(value.schema)},"payload":`, ...value.json, '}']),
    };
  }
  if (isNull(value)) return NOTHING;
  if (value.schema.type === 'bytes' && converter === 'bytes') {
    return fromText(textOf(value), (out, text) => out.copy(Buffer.from(text, 'base64')));
  }
  if (converter === 'bytes') throw unsupported(converter, value);
  return fromText(javaText(value));
}

/** As Connect's default header converter writes it. */
export function convertHeader(value: Datum): Output {
  const read = textOf(value);
  if (value.json.every((piece) => typeof piece === 'string')) {
    const text = unquote(Buffer.from(value.json.join('')));
    const literal = new Literal(text ?? '');
    return text === null ? NOTHING : { prepare: always, write: (out) => out.literal(literal) };
  }
  if (!value.fields) return fromText(read);
  // Inside a struct it escapes quotes and backslashes, and nothing else.
  const unescape = (escape: string): string => (/["\\]$/.test(escape) ? escape : (JSON.parse(`"${escape}"`) as string));
  return fromText((event) => read(event)!.replaceAll(/\\(?:u\w{4}|.)/g, unescape));
}

/** Reads a string's content, or any other value's JSON. */
export function textOf({ json }: Datum): (event: Event) => string | null {
  const write = compile(json);
  return (event) => {
    scratch.clear();
    write(scratch, event);
    return unquote(scratch.contents());
  };
}

function unquote(json: Buffer): string | null {
  const scanner = new JsonScanner(json);
  return json[0] === QUOTE ? scanner.string() : scanner.acceptNull() ? null : json.toString();
}

/** What Java's `toString` gives, where that is the same from run to run. */
function javaText(value: Datum): (event: Event) => string | null {
  const { type, name = '' } = value.schema;
  if (value.fields) {
    const fields = [...value.fields].map(([field, member]) => ({ field, read: javaText(member) }));
    return (event) => {
      const texts = fields.map(({ field, read }) => [field, read(event)]).filter(([, text]) => text !== null);
      return `Struct{${texts.map((pair) => pair.join('=')).join(',')}}`;
    };
  }
  const isScalar = /^(int|string|boolean|float|double)/.test(type) && !name.startsWith('org.apache.kafka');
  if (!isScalar && !isNull(value)) throw unsupported('string', value);
  return textOf(value);
}

function fromText(
  read: (event: Event) => string | null,
  write = (out: ByteWriter, text: string): void => out.text(text),
): Output {
  let text: string | null = null;
  return {
    prepare: (event) => (text = read(event)) !== null,
    write(out) {
      write(out, text!);
      text = null;
    },
  };
}

function unsupported(converter: ConverterName, { schema }: Datum): TailraceError {
  return new TailraceError(
    'config',
    `The ${converter} converter cannot write a value of ${schema.name ?? schema.type}.`,
    {
      remedy: 'Set key_converter or value_converter to json, or add a transform that picks a field it can write.',
    },
  );
}
