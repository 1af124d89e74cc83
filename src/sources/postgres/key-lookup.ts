import { keyParts, type Key } from '../../change/key.ts';
import type { Query } from '../../clients/postgres-session.ts';
import { identifier, literal, sqlState } from '../../clients/postgres.ts';
import type { Attribute } from './definition.ts';
import type { WirePool } from './row-queries.ts';
import { selectFrom, selectRows, type Select, type Selected } from './select.ts';

interface KeyLookup extends Pick<Select, 'table' | 'definition' | 'bytes'> {
  /** Those of the key. */
  readonly columns: readonly Attribute[];
}

/** The rows of these keys, each labelled with its key's place in the list, from 1. */
export async function selectByKeys(
  pool: WirePool,
  query: Query,
  lookup: KeyLookup,
  keys: readonly Key[],
): Promise<Selected> {
  const parts = keys.map((key) => keyParts(lookup.table, key));
  const lists = lookup.columns.map((_, index) => parts.map((part) => part[index]!));
  try {
    return await selectRows(pool, selectOf(lookup, lists));
  } catch (error) {
    if (!isBadValue(error)) throw error;
  }
  // A sink may hold a key that the column's type does not admit, such as an enum's old label. No row has that key.
  const admitted: (string | null)[][] = [];
  for (const [index, list] of lists.entries()) {
    const bad = new Set(await badValues(query, [...new Set(list)], lookup.columns[index]!.castTo));
    admitted.push(list.map((text) => (bad.has(text) ? null : text)));
  }
  return selectRows(pool, selectOf(lookup, admitted));
}

function selectOf({ columns, ...rest }: KeyLookup, lists: readonly (string | null)[][]): Select {
  const source = selectFrom(rest.definition);
  const arrays = lists.map((list) => `ARRAY[${list.map((text) => (text === null ? 'NULL' : literal(text))).join()}]`);
  const matches = columns.map(
    ({ name, castTo, operatorSchema }, index) =>
      `t.${identifier(name)}::${castTo} OPERATOR(${identifier(operatorSchema)}.=) wanted.key${index}::${castTo}`,
  );
  return {
    ...rest,
    locks: source,
    label: 'wanted.place',
    // OFFSET keeps this a loop over the keys, so rows come in their order.
    from: (selected) => `
      unnest(${arrays.join()}) WITH ORDINALITY wanted (${columns.map((_, index) => `key${index}`).join()}, place),
      LATERAL (SELECT ${selected} NULL FROM ${source} t WHERE ${matches.join(' AND ')} OFFSET 0) t`,
  };
}

async function badValues(query: Query, texts: readonly string[], type: string): Promise<readonly string[]> {
  try {
    await query(`SELECT count(text::${type}) FROM unnest($1::text[]) text`, [texts]);
    return [];
  } catch (error) {
    if (!isBadValue(error)) throw error;
  }
  if (texts.length === 1) return texts;
  const half = texts.length >> 1;
  return [
    ...(await badValues(query, texts.slice(0, half), type)),
    ...(await badValues(query, texts.slice(half), type)),
  ];
}

function isBadValue(error: unknown): boolean {
  return sqlState(error)?.startsWith('22') ?? false;
}
