import type { TableName } from '../../change/table.ts';
import { Tokens } from './schema/tokens.ts';

export interface TableRead extends TableName {
  /** The columns that are named with this table or its alias. */
  readonly columns: readonly string[];
}

export interface ViewText {
  readonly tables: readonly TableRead[];
  /** Quoted names that stand alone, any of which may be a column of any of the tables. */
  readonly bareNames: readonly string[];
  /** Stored functions. */
  readonly calls: readonly TableName[];
}

/** Functions in whose brackets no table follows FROM. */
const TAKES_FROM = ['TRIM', 'EXTRACT'];

/** Reads the text that the server keeps of a view. There, each table has its database, and a `*` is spelt out. */
export function readViewText(text: string, schema: string): ViewText {
  const tokens = Tokens.of(text);
  const tables: (TableName & { alias: string | undefined })[] = [];
  const references: string[][] = [];
  const calls: TableName[] = [];
  /** The word before each open bracket. */
  const openers: string[] = [];
  let expectsTable = false;
  for (let previous = '', token; (token = tokens.next()); previous = token.word) {
    const { word, name } = token;
    if (word === '(') {
      openers.push(previous);
      continue;
    }
    if (word === ')') openers.pop();
    const parts = name === undefined ? [] : [name];
    while (name !== undefined && tokens.take('.')) parts.push(tokens.name());
    if (expectsTable && parts.length === 2) {
      tables.push({ schema: parts[0]!, name: parts[1]!, alias: aliasIn(tokens) });
    } else if (parts.length > 1 || (name !== undefined && word === '' && previous !== 'AS')) {
      if (previous !== ')' && isCall(tokens)) calls.push({ schema: parts.at(-2) ?? schema, name: parts.at(-1)! });
      else references.push(parts);
    }
    expectsTable = word === 'FROM' ? !TAKES_FROM.includes(openers.at(-1) ?? '') : /^(STRAIGHT_)?JOIN$/.test(word);
    // After SELECT, it is a hint.
    if (word === 'STRAIGHT_JOIN' && ['SELECT', 'DISTINCT'].includes(previous)) expectsTable = false;
  }
  const columnsOf = (owner: string): string[] =>
    references.filter((parts) => parts.at(-2)?.toLowerCase() === owner.toLowerCase()).map((parts) => parts.at(-1)!);
  return {
    tables: tables.map(({ alias, ...table }) => ({ ...table, columns: columnsOf(alias ?? table.name) })),
    bareNames: references.filter((parts) => parts.length === 1).flat(),
    calls,
  };
}

function aliasIn(tokens: Tokens): string | undefined {
  if (tokens.take('PARTITION (')) tokens.list();
  return tokens.peek()?.word === '' ? tokens.name() : undefined;
}

/** A CTE's name may be followed by a bracket too, as may a derived table's, which comes after one. */
function isCall(tokens: Tokens): boolean {
  if (tokens.peek()?.word !== '(') return false;
  let ahead = 1;
  while (tokens.peek(ahead)?.name !== undefined && tokens.peek(ahead + 1)?.word === ',') ahead += 2;
  const [close, as, open] = [1, 2, 3].map((more) => tokens.peek(ahead + more)?.word);
  return !(close === ')' && as === 'AS' && open === '(');
}
