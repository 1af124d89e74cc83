import type { ColumnType } from '../../../change/table.ts';
import { arrayParser } from '../../array-literal.ts';
import { CLOSE_BRACKET, COMMA, OPEN_BRACE } from '../../ascii.ts';
import { logical, optional, type Schema } from '../../connect/schema.ts';
import { arrayWriter } from '../../json/write-value.ts';
import { floatWriter, inHashOrder, writeJavaString, writeJavaText } from '../java.ts';
import { bitsCodec, opaqueCodec } from './binary.ts';
import { render, stringCodec, textWriter, Unconvertible, type Codec, type Modes } from './codec.ts';
import { commonCodec, integerCodec } from './common.ts';
import { decimalCodec } from './decimal.ts';
import { POSTGRES_SHAPES } from './geometry.ts';
import { intervalCodec } from './interval.ts';

const KNOWN_STRINGS =
  /^(text|character( varying)?|bpchar|char|name|citext|inet|cidr|macaddr8?|isbn|(int[48]|num|date|ts|tstz)range)$/;
const NAMED_STRINGS = new Map([
  ['xml', 'Xml'],
  ['ltree', 'Ltree'],
  ['tsvector', 'Tsvector'],
]);
const UNLIMITED = 2 ** 31 - 1;

/** `public."hstore"[]` is `hstore`, and `bit(5)` is `bit`. */
export function baseName(nativeType: string): string {
  return nativeType.replaceAll(/\(.*?\)|\[\]|"/g, '').replace(/^.*\./, '');
}

export function postgresCodec(type: ColumnType, nativeType: string, modes: Modes): Codec {
  if (type.kind === 'array') return arrayCodec(type, nativeType, modes);
  if (type.kind === 'interval') return intervalCodec(modes);
  const name = baseName(nativeType);
  if (name === 'oid') return integerCodec(64);
  if (name === 'money') return moneyCodec(modes);
  const common = commonCodec(type, true, 'postgresql', modes) ?? POSTGRES_SHAPES.get(name);
  if (common) return common;
  if (name === 'hstore') return hstoreCodec(modes);
  if (name === 'vector' || name === 'halfvec') return vectorCodec(name === 'vector' ? 64 : 32);
  if (name === 'bit' || name === 'bit varying') {
    return bitsCodec(Number(/\((\d+)\)/.exec(nativeType)?.[1] ?? UNLIMITED), 0, (text) => BigInt(`0b0${text}`));
  }
  if (NAMED_STRINGS.has(name)) return stringCodec(logical('string', `data.${NAMED_STRINGS.get(name)}`));
  return modes.unknown_types === 'binary' && !KNOWN_STRINGS.test(name) ? opaqueCodec(modes) : stringCodec();
}

function arrayCodec({ element, delimiter }: ColumnType & { kind: 'array' }, nativeType: string, modes: Modes): Codec {
  const item = element.kind === 'array' ? stringCodec() : postgresCodec(element, nativeType, modes);
  const allowsNull = element.kind !== 'enum' && baseName(nativeType) !== 'tsvector';
  const writeList = arrayWriter(delimiter, element.kind === 'timestamp' ? modes.guard(item.write) : item.write, false);
  const parse = arrayParser(delimiter, () => true);
  return {
    schema: { type: 'array', items: allowsNull ? optional(item.schema) : item.schema },
    zero: '{}',
    partial: true,
    write(out, source, start, end) {
      if (source[source.indexOf(OPEN_BRACE, start) + 1] === OPEN_BRACE) {
        throw new Unconvertible('an array of more than one dimension');
      }
      if (!allowsNull && parse(source, start, end).values.includes(null)) {
        throw new Unconvertible('an array with a NULL in it');
      }
      writeList(out, source, start, end);
    },
  };
}

function moneyCodec(modes: Modes): Codec {
  const codec = decimalCodec(modes, undefined, 2);
  return { ...codec, write: textWriter((text) => render(codec.write, text.replaceAll(/[$,]/g, ''))) };
}

function hstoreCodec({ hstore }: Modes): Codec {
  const unescape = (text: string): string => text.replaceAll(/\\(.)/gs, '$1');
  const toObject = (text: string, quote: (text: string) => string): string => {
    const pairs = text.matchAll(/"([^"\\]*(?:\\.[^"\\]*)*)"=>(?:NULL|"([^"\\]*(?:\\.[^"\\]*)*)")/gs);
    const entries = inHashOrder(Array.from(pairs, ([, key, value]) => [unescape(key!), value] as const));
    const members = entries.map(
      ([key, value]) => `${quote(key)}:${value === undefined ? null : quote(unescape(value))}`,
    );
    return `{${members.join(',')}}`;
  };
  if (hstore === 'map') {
    const schema: Schema = { type: 'map', keys: { type: 'string' }, values: { type: 'string', optional: true } };
    return { schema, zero: '', write: textWriter((text) => toObject(text, (part) => render(writeJavaString, part))) };
  }
  return {
    schema: logical('string', 'data.Json'),
    zero: '',
    write: (out, source, start, end) =>
      writeJavaText(out, toObject(source.toString('utf8', start, end), JSON.stringify)),
  };
}

function vectorCodec(bits: 32 | 64): Codec {
  const writeFloat = floatWriter(bits);
  const schema = logical('array', bits === 64 ? 'data.DoubleVector' : 'data.FloatVector');
  return {
    schema: { ...schema, items: { type: bits === 64 ? 'double' : 'float' } },
    zero: '[]',
    write(out, source, start, end) {
      // The brackets and commas are already JSON's.
      for (let from = start, at = start + 1; at < end; at++) {
        if (source[at] !== COMMA && at < end - 1) continue;
        out.byte(source[from]!);
        if (at > from + 1) writeFloat(out, source, from + 1, at);
        from = at;
      }
      out.byte(CLOSE_BRACKET);
    },
  };
}
