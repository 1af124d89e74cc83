import { TailraceError } from '../../change/error.ts';
import { keyOf, type Key } from '../../change/key.ts';
import { keyNames, type ColumnType } from '../../change/table.ts';
import { toIso } from '../../formats/iso-date.ts';
import type { Cluster } from './cluster.ts';
import type { Documents } from './document.ts';
import { scroll } from './scroll.ts';
import type { Index, SearchIndex } from './search-index.ts';

/** Well below the server's limit of 65,536. */
const TERMS_PER_QUERY = 10_000;

/** The keys of all documents in which a column has one of these values, and perhaps of a few more. */
export async function findKeys(
  cluster: Cluster,
  { live, next }: SearchIndex,
  documents: Documents,
  column: number,
  values: readonly string[],
): Promise<Key[]> {
  const { table, readHit } = documents;
  const { name, type } = table.columns[column]!;
  assertSearchable(next ?? live, name);
  const terms = values.map((value) => termOf(type, value));
  const fields = [`${name}.keyword`, ...((next ?? live).mappings.properties?.[name]?.type === 'binary' ? [] : [name])];
  const keys: Key[] = [];
  // An outgoing index may hold documents that have not reached the next one.
  for (const index of next ? [next, live] : [live]) {
    for (let at = 0; at < terms.length; at += TERMS_PER_QUERY) {
      const some = terms.slice(at, at + TERMS_PER_QUERY);
      const should = fields.map((field) => ({ terms: { [field]: some } }));
      const body = { query: { bool: { should } }, _source: keyNames(table) };
      for await (const rows of scroll(cluster, index.name, { body, readHit })) {
        for (const row of rows) keys.push(keyOf(table, row));
      }
    }
  }
  return keys;
}

/** A value as its document spells it. */
function termOf({ kind }: ColumnType, text: string): string {
  if (kind === 'bytes') return Buffer.from(text.slice(2), 'hex').toString('base64');
  if (kind === 'boolean') return String(text === 't');
  return ['date', 'timestamp', 'timestamptz'].includes(kind) ? toIso(text) : text;
}

function assertSearchable({ name: index, mappings }: Index, name: string): void {
  const field = mappings.properties?.[name];
  const isExact = field
    ? field.fields?.keyword || (field.index !== false && !/text|binary|search_as_you_type/.test(field.type ?? 'text'))
    : String(mappings.dynamic) !== 'false';
  if (isExact) return;
  throw new TailraceError('setup', `"follows" names ${name}, but ${index} cannot be searched for its exact values.`, {
    remedy: 'Map it as a number or a keyword.',
  });
}
