import { hasCode } from '../../../change/error.ts';
import { OPEN_BRACE, OPEN_BRACKET, QUOTE } from '../../ascii.ts';
import type { ByteWriter } from '../../byte-writer.ts';
import { datum, struct, type Datum } from '../../connect/datum.ts';
import { printSchema, type Schema } from '../../connect/schema.ts';
import { JsonScanner } from '../../json/scanner.ts';
import type { Event } from '../../messages/message.ts';
import type { Fork, Outcome } from '../draft.ts';
import { javaFloat, writeJavaText } from '../java.ts';

/** A JSON value whose numbers keep their digits. */
type Tree = null | string | { word: string } | Tree[] | Map<string, Tree>;

const MAX_DEPTH = 500;

/** Connect has no schema for this document. */
class Irregular extends Error {}

/**
 * Turns JSON text into a struct with the schema that Debezium infers for it. `use` gets undefined where Debezium would
 * leave it as text: for what is no object, and for arrays of mixed types.
 */
export function expandJson(
  read: (event: Event) => string | null,
  name: string | undefined,
  keepsNulls: boolean,
  use: (expanded: Datum | undefined) => Outcome,
): Fork {
  let tree: Tree = null;
  let schema: Schema | undefined;
  return {
    choose(event) {
      const text = read(event);
      schema = undefined;
      try {
        if (text?.startsWith('{'))
          schema = infer((tree = parse(new JsonScanner(Buffer.from(text)), 0)), name, keepsNulls);
      } catch (error) {
        if (!(error instanceof Irregular) && !hasCode(error, 'undecodable')) throw error;
      }
      return schema ? printSchema(schema) : '';
    },
    branch: () => use(schema && datumOf(schema, () => tree)),
  };
}

function parse(json: JsonScanner, depth: number): Tree {
  if (depth > MAX_DEPTH) throw new Irregular();
  switch (json.peek()) {
    case QUOTE:
      return json.string();
    case OPEN_BRACKET:
      return json.items(() => parse(json, depth + 1));
    case OPEN_BRACE: {
      const members = new Map<string, Tree>();
      json.members((name) => members.set(name, parse(json, depth + 1)));
      return members;
    }
    default:
      return json.acceptNull() ? null : { word: json.scalar() };
  }
}

/** Undefined for what Debezium leaves out: nulls and empty arrays. */
function infer(tree: Tree, name: string | undefined, keepsNulls: boolean): Schema | undefined {
  if (tree === null) return keepsNulls ? { type: 'bytes', optional: true } : undefined;
  if (typeof tree === 'string') return { type: 'string', optional: true };
  if (tree instanceof Map) {
    const fields = [...tree].flatMap(([field, member]) => {
      const schema = infer(member, name ? `${name}.${field}` : field, keepsNulls);
      return schema ? [{ ...schema, field }] : [];
    });
    return { type: 'struct', fields, optional: true, name };
  }
  if (!Array.isArray(tree)) return { type: wordType(tree.word), optional: true };
  if (tree.length === 0) return undefined;
  const items = tree.some((item) => item !== null) ? tree.filter((item) => item !== null) : tree;
  const schemas = items.flatMap((item) => infer(item, item instanceof Map ? name : undefined, keepsNulls) ?? []);
  if (schemas.length === 0) throw new Irregular();
  return { type: 'array', items: merge(schemas), optional: true };
}

function wordType(word: string): Schema['type'] {
  if (word === 'true' || word === 'false') return 'boolean';
  if (/^-?\d{1,19}$/.test(word)) {
    const value = BigInt(word);
    if (BigInt.asIntN(64, value) === value) return BigInt.asIntN(32, value) === value ? 'int32' : 'int64';
  }
  if (/^-?\d+(?=[.eE])(\.\d+)?(e[+-]?\d+)?$/i.test(word)) return 'double';
  throw new Irregular();
}

/** One schema for all the items of an array. That of a null, bytes, gives way to any other. */
function merge(schemas: readonly Schema[]): Schema {
  const known = schemas.filter(({ type }) => type !== 'bytes');
  const first = known[0];
  if (!first) return schemas[0]!;
  if (known.some(({ type }) => type !== first.type)) throw new Irregular();
  if (first.items) return { ...first, items: merge(known.map(({ items }) => items!)) };
  if (!first.fields) return first;
  const byName = new Map<string, Schema[]>();
  for (const member of known.flatMap(({ fields }) => fields!)) {
    if (!byName.get(member.field)?.push(member)) byName.set(member.field, [member]);
  }
  return { ...first, fields: Array.from(byName, ([field, all]) => ({ ...merge(all), field })) };
}

function datumOf(schema: Schema, get: () => Tree): Datum {
  if (!schema.fields) return datum(schema, (out) => write(out, get(), schema));
  const member = (field: string) => (): Tree => (get() as Map<string, Tree>).get(field) ?? null;
  return struct(
    schema,
    schema.fields.map((field) => [field.field, datumOf(field, member(field.field))]),
  );
}

function write(out: ByteWriter, tree: Tree, schema: Schema): void {
  if (tree === null || schema.type === 'bytes') return out.ascii('null');
  if (typeof tree === 'string') return writeJavaText(out, tree);
  if (tree instanceof Map) {
    out.ascii('{');
    schema.fields!.forEach((field, index) => {
      if (index > 0) out.ascii(',');
      writeJavaText(out, field.field);
      out.ascii(':');
      write(out, tree.get(field.field) ?? null, field);
    });
    out.ascii('}');
  } else if (Array.isArray(tree)) {
    out.ascii('[');
    tree.forEach((item, index) => {
      if (index > 0) out.ascii(',');
      write(out, item, schema.items!);
    });
    out.ascii(']');
  } else out.ascii(schema.type === 'double' ? javaFloat(Number(tree.word)) : tree.word);
}
