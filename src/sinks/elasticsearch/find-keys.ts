import { TailraceError } from '../../change/error.ts';
import { keyOf, type Key } from '../../change/key.ts';
import { keyNames, mayIgnoreCase, type Column, type ColumnType } from '../../change/table.ts';
import { toIso } from '../../formats/iso-date.ts';
import type { Cluster } from './cluster.ts';
import type { Documents } from './document.ts';
import { LONGEST_KEYWORD } from './mapping.ts';
import { scroll } from './scroll.ts';
import type { Index, SearchIndex } from './search-index.ts';

/** Well below the server's limit of 65,536. */
const TERMS_PER_QUERY = 10_000;
/** Where each term is a clause, of which 1,024 are allowed. */
const CLAUSES_PER_QUERY = 500;
const DATE_KINDS = ['date', 'timestamp', 'timestamptz'];
const INEXACT_FIELDS = /text|binary|search_as_you_type/;

/** The keys of all documents in which a column has one of these values, and perhaps of a few more. */
export async function findKeys(
  cluster: Cluster,
  { live, next }: SearchIndex,
  { table, readHit }: Documents,
  at: number,
  values: readonly string[],
): Promise<Key[]> {
  const column = table.columns[at]!;
  const anyCase = mayIgnoreCase(table, at);
  const keys: Key[] = [];
  const collect = async (index: Index, query: object, only?: ReadonlySet<unknown>): Promise<void> => {
    const body = { query, _source: only ? [...keyNames(table), column.name] : keyNames(table) };
    for await (const rows of scroll(cluster, index.name, { body, readHit })) {
      for (const row of rows) if (!only || only.has(row.text(at)?.toLowerCase())) keys.push(keyOf(table, row));
    }
  };
  // An outgoing index may hold documents that have not reached the next one.
  for (const index of next ? [next, live] : [live]) {
    const { fields, longest, overlong } = searchFor(index, column);
    // Only other spellings of a key are ever searched for, which is not worth a refusal.
    if (fields.length === 0 && table.key.includes(at)) continue;
    if (fields.length === 0 && index === (next ?? live)) throw unsearchable(index, column);
    const terms: string[] = [];
    const long = new Set<string>();
    const odd = new Set<string>();
    for (const value of values) {
      const term = termOf(column.type, value);
      if (term === undefined || fields.length === 0) odd.add(value.toLowerCase());
      else if (term.length > longest) long.add(value.toLowerCase());
      else terms.push(term);
    }
    while (terms.length > 0) {
      const some = terms.splice(0, anyCase ? CLAUSES_PER_QUERY : TERMS_PER_QUERY);
      const clauses = (field: string): object[] =>
        anyCase && (field !== column.name || index.mappings.properties?.[field]?.type === 'keyword')
          ? some.map((value) => ({ term: { [field]: { value, case_insensitive: true } } }))
          : [{ terms: { [field]: some } }];
      await collect(index, { bool: { should: fields.flatMap(clauses) } });
    }
    // The server has indexed neither kind, so they are looked for in the documents themselves.
    if (long.size > 0) await collect(index, overlong, long);
    if (odd.size > 0) await collect(index, { match_all: {} }, odd);
  }
  return keys;
}

/** The fields that hold a column's exact values, the longest that they take, and a query for the rows with longer ones. */
function searchFor(
  { mappings, settings }: Index,
  { name, type }: Column,
): { fields: string[]; longest: number; overlong: object } {
  const field = mappings.properties?.[name];
  // A field that the server has yet to see will get its dynamic mapping.
  const isDynamic = !field && String(mappings.dynamic) !== 'false';
  const keyword = isDynamic ? { ignore_above: LONGEST_KEYWORD } : field?.fields?.keyword;
  const isExact = field ? field.index !== false && !INEXACT_FIELDS.test(field.type ?? 'text') : isDynamic;
  // A long cannot hold every unsigned one.
  const fitsField = !(type.kind === 'integer' && type.unsigned && field?.fields?.keyword);
  const fields = [...(keyword ? [`${name}.keyword`] : []), ...(isExact && fitsField ? [name] : [])];
  const longest = (keyword ?? field)?.ignore_above ?? settings.index.mapping?.ignore_above ?? Infinity;
  const filter = field?.type === 'text' && field.index !== false ? [{ exists: { field: name } }] : [];
  return {
    fields: type.kind === 'array' ? [] : fields,
    longest: Number(longest),
    overlong: { bool: { filter, must_not: { exists: { field: fields[0] } } } },
  };
}

/** A value as its document spells it. Nothing for NaN, infinity, a zero date and the like, which no query takes. */
function termOf({ kind }: ColumnType, text: string): string | undefined {
  if (kind === 'bytes') return Buffer.from(text.slice(2), 'hex').toString('base64');
  if (kind === 'boolean') return String(text === 't');
  if (kind === 'float' || kind === 'decimal') return Number.isFinite(Number(text)) ? text : undefined;
  if (!DATE_KINDS.includes(kind)) return text;
  const iso = toIso(text);
  const day = /^\d{4}-\d\d-\d\d/.exec(iso)?.[0];
  return day && (new Date(day).toJSON() as string | null)?.startsWith(day) ? iso : undefined;
}

function unsearchable(index: Index, { name }: Column): TailraceError {
  return new TailraceError(
    'setup',
    `"follows" names ${name}, but ${index.name} cannot be searched for its exact values.`,
    {
      remedy: 'Follow a column that is no array, and map it as a number or a keyword.',
    },
  );
}
