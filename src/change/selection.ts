import { TailraceError } from './error.ts';
import { expressionOf, isExact, matcher, regularExpressionIn, type Matcher } from './pattern.ts';
import { qualifiedName, type Table, type TableName } from './table.ts';

type Listing = TableName & { readonly columns: readonly { readonly name: string }[] };

/** Which tables and columns a flow captures. */
export interface Selection {
  includes(table: TableName): boolean;
  /** Whether `tables` has it by name, and not just by a pattern. */
  spellsOut(table: TableName): boolean;
  /** Whether a name or a pattern in a sink's options means this table, as it would in `tables`. */
  names(pattern: string, table: Table): boolean;
  /** A regular expression passes over the columns of the key. */
  excludes(table: TableName, column: string, inKey?: boolean): boolean;
  /** Throws if the config names something that does not exist. `includes` has been asked of every table, and took these. */
  check(tables: readonly Listing[]): void;
  /** The same for the columns of one table or view that `check` cannot be given. */
  checkColumns(table: Listing): void;
  /** Whether anything is excluded but columns of the sink's own views. */
  readonly excludesBeyondViews: boolean;
}

export interface Patterns {
  /** Absent: all of them. */
  readonly tables?: readonly string[] | undefined;
  readonly exclude_tables?: readonly string[] | undefined;
  readonly exclude_columns?: readonly string[] | undefined;
}

export interface SinkPatterns extends Patterns {
  /** The views that it reads, whose columns it may exclude too. */
  readonly views?: readonly string[] | undefined;
}

/** Selects what the source and the sink agree on. */
export function select(defaultSchema: string, source: Patterns = {}, sink: SinkPatterns = {}): Selection {
  const tablesLike = (...patterns: string[]): Matcher => matcher('table', patterns, defaultSchema);
  const columnsLike = (...patterns: string[]): Matcher => matcher('column', patterns, defaultSchema);
  const withSchema = (table: string): string => (table.includes('.') ? table : `${defaultSchema}.${table}`);

  const narrowings = [source, sink].flatMap(({ tables }) => (tables ? [tablesLike(...tables)] : []));
  const spelt = (sink.tables ?? source.tables ?? []).filter(isExact);
  const isSpeltOut = tablesLike(...spelt);
  const excludedTables = [source, sink].flatMap((layer) => layer.exclude_tables ?? []);
  const excludedColumns = [source, sink].flatMap((layer) => layer.exclude_columns ?? []);
  const excludesTable = tablesLike(...excludedTables);
  const excludesColumn = columnsLike(...excludedColumns);
  const excludesKey = columnsLike(...excludedColumns.filter((pattern) => !regularExpressionIn(pattern)));

  const seen = new Set<string>();
  const exists = (table: string): boolean => [...seen].some(tablesLike(table));

  function checkTables(names: readonly string[]): void {
    for (const table of spelt) {
      if (names.some(tablesLike(table)) || excludesTable(withSchema(table))) continue;
      throw new TailraceError('config', `Table ${table} does not exist, or is not among source.tables.`, {
        remedy: `Correct the name in "tables". One without a schema is looked for in ${defaultSchema}. A view is no table.`,
      });
    }
    const unknown = excludedTables.filter(isExact).find((table) => !exists(table));
    if (!unknown) return;
    throw new TailraceError('config', `The excluded table ${unknown} does not exist.`, {
      remedy: 'Correct it in "exclude_tables", or remove it. A pattern with * need not match yet.',
    });
  }

  const isOfView = (column: string): boolean => (sink.views ?? []).map(withSchema).some(tablesLike(tableIn(column)));
  const isOfOtherSink = (column: string): boolean => !!(sink.tables ?? sink.exclude_tables) && exists(tableIn(column));

  /** A mistaken exclusion would leak the very thing that it was meant to hide. */
  function checkExclusions(tables: readonly Listing[], mayMiss: (column: string) => boolean): void {
    const columns = tables.flatMap((table) => table.columns.map(({ name }) => `${qualifiedName(table)}.${name}`));
    for (const pattern of excludedColumns.filter((each) => !columns.some(columnsLike(each)))) {
      if (!isExact(pattern)) refuseUnqualified(pattern, tables);
      else if (tables.map(qualifiedName).some(tablesLike(tableIn(pattern))) || !mayMiss(pattern)) {
        throw new TailraceError('config', `The excluded column ${pattern} is in no captured table.`, {
          remedy:
            'Correct it in "exclude_columns", as table.column or schema.table.column, or remove it. ' +
            'With a * at its end, it need not match yet.',
        });
      }
    }
  }

  return {
    includes(table) {
      const name = qualifiedName(table);
      seen.add(name);
      return narrowings.every((matches) => matches(name)) && !excludesTable(name);
    },
    spellsOut: (table) => isSpeltOut(qualifiedName(table)),
    // Behind Kafka, only the table tells what kind of database it is from.
    names: (pattern, table) =>
      matcher('table', [pattern], table.dialect === 'postgresql' ? 'public' : defaultSchema)(qualifiedName(table)),
    excludes: (table, column, inKey) => (inKey ? excludesKey : excludesColumn)(`${qualifiedName(table)}.${column}`),
    check(tables) {
      checkTables(tables.map(qualifiedName));
      checkExclusions(tables, (column) => isOfView(column) || isOfOtherSink(column));
    },
    checkColumns: (table) => checkExclusions([table], () => true),
    excludesBeyondViews: excludedColumns.some((column) => !isExact(column) || !isOfView(column)),
  };
}

function tableIn(column: string): string {
  return column.replace(/\.[^.]*$/, '');
}

/** A pattern need not match yet, but `password*` and `/users\.password/` never will, and were meant to. */
function refuseUnqualified(pattern: string, tables: readonly Listing[]): void {
  const expression = expressionOf(pattern);
  // One that says "all but these" matches any short name.
  if (expression.test('')) return;
  for (const table of tables) {
    const meant = table.columns.find(
      ({ name }) => expression.test(name) || (regularExpressionIn(pattern) && expression.test(`${table.name}.${name}`)),
    );
    if (!meant) continue;
    const name = `${qualifiedName(table)}.${meant.name}`;
    throw new TailraceError('config', `The pattern ${pattern} in "exclude_columns" does not match ${name}.`, {
      remedy: 'Start it with *. for any table, or in a regular expression with .*\\. for any schema and table.',
    });
  }
}
