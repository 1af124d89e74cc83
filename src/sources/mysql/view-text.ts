import type { TableName } from './schema/tokens.ts';

const NAME = '`(?:[^`]|``)+`';
/** A string, or a dotted name with what leads up to a table and any alias that follows. */
const TERM = new RegExp(
  String.raw`'(?:[^'\\]|\\.)*'|((?:from|join) \(*)?(${NAME}(?:\.${NAME})*)(?:(?: PARTITION \([^)]*\))? (${NAME}))?`,
  'gs',
);

export interface TableRead extends TableName {
  readonly columns: ReadonlySet<string>;
}

/** What a view reads, from the text that the server keeps of it. There all names are quoted and qualified. */
export function tablesIn(text: string): TableRead[] {
  const terms = [...text.matchAll(TERM)].map(([, lead, dotted = '', alias = '']) => ({
    isTable: lead !== undefined,
    parts: namesIn(dotted),
    alias: namesIn(alias)[0],
  }));
  const references = terms.filter(({ isTable }) => !isTable).map(({ parts }) => parts);
  return terms
    .filter(({ isTable, parts }) => isTable && parts.length === 2)
    .map(({ parts: [schema, name], alias = name }) => ({
      schema: schema!,
      name: name!,
      columns: new Set(references.filter((parts) => parts.at(-2) === alias).map((parts) => parts.at(-1)!)),
    }));
}

function namesIn(dotted: string): string[] {
  return [...dotted.matchAll(new RegExp(NAME, 'g'))].map(([name]) => name.slice(1, -1).replaceAll('``', '`'));
}
