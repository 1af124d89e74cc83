import { TailraceError } from './error.ts';
import { qualifiedName, type Table } from './table.ts';

type TableName = Pick<Table, 'schema' | 'name'>;

/** Which tables and columns a flow captures. */
export interface Selection {
  includes(table: TableName): boolean;
  excludes(table: TableName, column: string): boolean;
  /** Throws if the config names a table or a column that is not among these, which must be all that `includes` takes. */
  check(tables: readonly (TableName & { readonly columns: readonly { readonly name: string }[] })[]): void;
}

export interface Patterns {
  /** Absent: all of them. */
  readonly tables?: readonly string[] | undefined;
  readonly exclude_columns?: readonly string[] | undefined;
}

/**
 * Selects what all the layers agree on. A table is `name` or `schema.name`, a column is a table and `.column`, and `*`
 * stands for any text. Letter case does not count.
 */
export function select(defaultSchema: string, ...layers: Patterns[]): Selection {
  const matcher = (pattern: string, parts: number): ((name: string) => boolean) => {
    const qualified = pattern.split('.').length < parts ? `${defaultSchema}.${pattern}` : pattern;
    const escaped = qualified.replaceAll(/[^\w*]/g, '\\$&').replaceAll('*', '.*');
    const expression = new RegExp(`^${escaped}$`, 'is');
    return (name) => expression.test(name);
  };
  const narrowings = layers.flatMap(({ tables }) => (tables ? [tables.map((table) => matcher(table, 2))] : []));
  const exclusions = layers.flatMap((layer) => layer.exclude_columns ?? []);
  const excluders = exclusions.map((column) => matcher(column, 3));

  return {
    includes: (table) => narrowings.every((any) => any.some((matches) => matches(qualifiedName(table)))),
    excludes: (table, column) => excluders.some((matches) => matches(`${qualifiedName(table)}.${column}`)),
    check(tables) {
      const names = tables.map(qualifiedName);
      const named = layers.findLast((layer) => layer.tables)?.tables ?? [];
      const missing = named.find((table) => !table.includes('*') && !names.some(matcher(table, 2)));
      if (missing) {
        throw new TailraceError('config', `Table ${missing} does not exist, or is not among source.tables.`, {
          remedy: `Correct the name in "tables". One without a schema is looked for in ${defaultSchema}.`,
        });
      }
      // A misspelt exclusion would leak the very column that it was meant to hide.
      const columns = tables.flatMap((table) => table.columns.map(({ name }) => `${qualifiedName(table)}.${name}`));
      const seesAllTables = layers.slice(1).every((layer) => !layer.tables);
      for (const column of exclusions.filter((pattern) => !pattern.includes('*'))) {
        const concernsUs = seesAllTables || names.some(matcher(column.replace(/\.[^.]*$/, ''), 2));
        if (concernsUs && !columns.some(matcher(column, 3))) {
          throw new TailraceError('config', `The excluded column ${column} is in no captured table.`, {
            remedy: 'Correct it in "exclude_columns", as table.column or schema.table.column, or remove it.',
          });
        }
      }
    },
  };
}
