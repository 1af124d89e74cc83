import { TailraceError } from './error.ts';
import { qualifiedName, type TableName } from './table.ts';

/** Which tables and columns a flow captures. */
export interface Selection {
  includes(table: TableName): boolean;
  /** A regular expression passes over the columns of the key. */
  excludes(table: TableName, column: string, inKey?: boolean): boolean;
  /** Throws if the config names something that does not exist. `includes` has been asked of every table, and took these. */
  check(tables: readonly (TableName & { readonly columns: readonly { readonly name: string }[] })[]): void;
}

export interface Patterns {
  /** Absent: all of them. */
  readonly tables?: readonly string[] | undefined;
  readonly exclude_tables?: readonly string[] | undefined;
  readonly exclude_columns?: readonly string[] | undefined;
}

/**
 * Selects what all the layers agree on. A table is `name` or `schema.name`, a column is a table and `.column`, and `*`
 * stands for any text. `/…/` is a regular expression for the whole qualified name. Letter case does not count.
 */
export function select(defaultSchema: string, ...layers: Patterns[]): Selection {
  const matcher = (pattern: string, parts: number): ((name: string) => boolean) => {
    const qualified = pattern.split('.').length < parts ? `${defaultSchema}.${pattern}` : pattern;
    const glob = qualified.replaceAll(/[^\w*]/g, '\\$&').replaceAll('*', '.*');
    const expression = new RegExp(`^(?:${regularExpressionIn(pattern) ?? glob})$`, 'is');
    return (name) => expression.test(name);
  };
  const anyOf = (patterns: readonly string[], parts: number): ((name: string) => boolean) => {
    const matchers = patterns.map((pattern) => matcher(pattern, parts));
    return (name) => matchers.some((matches) => matches(name));
  };
  const narrowings = layers.flatMap(({ tables }) => (tables ? [anyOf(tables, 2)] : []));
  const tableExclusions = layers.flatMap((layer) => layer.exclude_tables ?? []);
  const leftOut = anyOf(tableExclusions, 2);
  const exclusions = layers.flatMap((layer) => layer.exclude_columns ?? []);
  const excludesColumn = anyOf(exclusions, 3);
  const excludesKey = anyOf(
    exclusions.filter((pattern) => regularExpressionIn(pattern) === undefined),
    3,
  );

  const seen = new Set<string>();
  const exists = (table: string): boolean => [...seen].some(matcher(table, 2));

  return {
    includes(table) {
      const name = qualifiedName(table);
      seen.add(name);
      return narrowings.every((matches) => matches(name)) && !leftOut(name);
    },
    excludes: (table, column, inKey) => (inKey ? excludesKey : excludesColumn)(`${qualifiedName(table)}.${column}`),
    check(tables) {
      const names = tables.map(qualifiedName);
      const named = layers.findLast((layer) => layer.tables)?.tables ?? [];
      const missing = named
        .filter(isExact)
        .find(
          (table) =>
            !names.some(matcher(table, 2)) && !leftOut(table.includes('.') ? table : `${defaultSchema}.${table}`),
        );
      if (missing) {
        throw new TailraceError('config', `Table ${missing} does not exist, or is not among source.tables.`, {
          remedy: `Correct the name in "tables". One without a schema is looked for in ${defaultSchema}.`,
        });
      }
      // A misspelt exclusion would leak the very thing that it was meant to hide.
      const unknown = tableExclusions.filter(isExact).find((table) => !exists(table));
      if (unknown) {
        throw new TailraceError('config', `The excluded table ${unknown} does not exist.`, {
          remedy: 'Correct it in "exclude_tables", or remove it. A pattern with * need not match yet.',
        });
      }
      const columns = tables.flatMap((table) => table.columns.map(({ name }) => `${qualifiedName(table)}.${name}`));
      const seesAllTables = layers.slice(1).every((layer) => !layer.tables && !layer.exclude_tables);
      for (const column of exclusions.filter(isExact)) {
        const table = column.replace(/\.[^.]*$/, '');
        // A sink's own exclusion may be of a view.
        const isStray = layers[0]!.exclude_columns?.includes(column) && !exists(table);
        const concernsUs = seesAllTables || isStray || names.some(matcher(table, 2));
        if (concernsUs && !columns.some(matcher(column, 3))) {
          throw new TailraceError('config', `The excluded column ${column} is in no captured table.`, {
            remedy: 'Correct it in "exclude_columns", as table.column or schema.table.column, or remove it.',
          });
        }
      }
    },
  };
}

export function regularExpressionIn(pattern: string): string | undefined {
  return /^\/(.+)\/$/s.exec(pattern)?.[1];
}

function isExact(pattern: string): boolean {
  return !pattern.includes('*') && regularExpressionIn(pattern) === undefined;
}
