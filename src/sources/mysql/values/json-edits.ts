import { ByteWriter } from '../../../formats/byte-writer.ts';
import { Input, malformed } from '../binlog/input.ts';
import { writeJson } from './json.ts';
import type { CellWriter } from './slab.ts';

/** A scalar stays the text that it was printed as. */
type Json = string | Json[] | Map<string, Json>;

const REPLACE = 0;
const REMOVE = 2;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^[\]{},:\s]+/g;
const PATH_LEG = /\.("[^"\\]*(?:\\.[^"\\]*)*"|[^.[]+)|\[(last-?)?(\d*)\]/g;

/** Writes what becomes of a JSON text by the edits that `binlog_row_value_options=PARTIAL_JSON` logs in its stead. */
export function editing(before: string): CellWriter {
  return (out, bytes, start, end) => {
    const root = [parse(before.matchAll(TOKEN))!];
    for (const edits = new Input(bytes, start, end); !edits.isDone;) {
      const operation = edits.byte();
      const path = edits.slice(edits.packed()).toString();
      apply(root, `[0]${path.slice(1)}`, operation, operation === REMOVE ? undefined : read(edits));
    }
    out.text(print(root[0]!));
  };
}

function read(edits: Input): Json {
  const value = edits.slice(edits.packed());
  const out = new ByteWriter(value.length);
  writeJson(out, value, 0, value.length);
  return parse(out.contents().toString().matchAll(TOKEN))!;
}

/** Returns nothing at the end of a container. */
function parse(tokens: Iterator<RegExpMatchArray, undefined>): Json | undefined {
  const token = tokens.next().value?.[0];
  if (token === ']' || token === '}') return undefined;
  if (token !== '[' && token !== '{') return token;
  const items: Json[] = [];
  for (let item = parse(tokens); item !== undefined; item = parse(tokens)) items.push(item);
  if (token === '[') return items;
  const members = new Map<string, Json>();
  for (let at = 0; at < items.length; at += 2) members.set(JSON.parse(items[at] as string) as string, items[at + 1]!);
  return members;
}

function apply(root: Json[], path: string, operation: number, value: Json | undefined): void {
  const legs = [...path.matchAll(PATH_LEG)];
  let node: Json | undefined = root;
  for (const [depth, [, name, fromEnd, digits]] of legs.entries()) {
    const isLast = depth === legs.length - 1;
    if (name !== undefined && node instanceof Map) {
      const key = name.startsWith('"') ? (JSON.parse(name) as string) : name;
      if (!isLast) node = node.get(key);
      else if (value === undefined) node.delete(key);
      else node.set(key, value);
    } else if (name === undefined && Array.isArray(node)) {
      const index: number = fromEnd ? Math.max(0, node.length - 1 - Number(digits)) : Number(digits);
      if (!isLast) node = node[index];
      else if (value === undefined) node.splice(index, 1);
      else node.splice(index, operation === REPLACE ? 1 : 0, value);
    } else throw malformed('a JSON edit');
  }
}

/** The server orders keys by their length in bytes, then by those bytes. */
function print(json: Json): string {
  if (typeof json === 'string') return json;
  if (Array.isArray(json)) return `[${json.map(print).join(', ')}]`;
  const members = Array.from(json, ([key, value]) => ({ key, value, bytes: Buffer.from(key) }));
  members.sort((one, other) => one.bytes.length - other.bytes.length || one.bytes.compare(other.bytes));
  return `{${members.map(({ key, value }) => `${JSON.stringify(key)}: ${print(value)}`).join(', ')}}`;
}
