import type { TableName } from '../../../change/table.ts';
import { errorNumber, identifier, qualified, select, type Connection } from '../../../clients/mysql.ts';
import type { Definition } from './definition.ts';
import { Tokens } from './tokens.ts';

/** The second is for its database. */
export const NO_SUCH_TABLE = [1146, 1049];

export interface ForeignKey {
  readonly columns: readonly string[];
  readonly parent: TableName;
  readonly parentColumns: readonly string[];
  readonly onDelete: 'cascade' | 'set' | undefined;
  readonly updateCascades: boolean;
}

/** A table as it is now. */
export interface Entry extends Definition {
  /** By column. */
  readonly collations: ReadonlyMap<string, string | null>;
  /** The key's columns that its index sorts backwards. */
  readonly descending: readonly string[];
  readonly engine: string;
  readonly isVersioned: boolean;
  /** What the rest was read from, or beside. */
  readonly statement: string;
}

interface ColumnRow {
  name: string;
  nativeType: string;
  charset: string | null;
  collation: string | null;
  nullable: string;
  default: string | Buffer | null;
  extra: string;
  role: string;
}

export function listTables(connection: Connection): Promise<TableName[]> {
  return select<TableName>(
    connection,
    `SELECT TABLE_SCHEMA AS \`schema\`, TABLE_NAME AS name FROM information_schema.TABLES
     WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY 1, 2`,
  );
}

/** Absent if there is no such table. It changes only with the table's definition. */
export async function showCreateTable(connection: Connection, table: TableName): Promise<string | undefined> {
  try {
    const [row] = await select<Record<string, string>>(connection, `SHOW CREATE TABLE ${qualified(table)}`);
    return row?.['Create Table']?.replace(/^(\).*?) AUTO_INCREMENT=\d+/m, '$1');
  } catch (error) {
    if (NO_SUCH_TABLE.includes(errorNumber(error) ?? 0)) return undefined;
    throw error;
  }
}

export async function readEntry(connection: Connection, { schema, name }: TableName): Promise<Entry | undefined> {
  const statement = await showCreateTable(connection, { schema, name });
  if (statement === undefined) return undefined;
  const rows = await select<ColumnRow>(
    connection,
    `SELECT COLUMN_NAME AS name, COLUMN_TYPE AS nativeType, CHARACTER_SET_NAME AS charset, COLLATION_NAME AS collation,
       IS_NULLABLE AS nullable, COLUMN_DEFAULT AS \`default\`, EXTRA AS extra, COLUMN_KEY AS role
     FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION`,
    [schema, name],
  );
  const keyColumns = rows.filter((row) => row.role === 'PRI').map((row) => row.name);
  const key =
    uniqueIndexesOf(statement).find(
      (parts) => parts.length === keyColumns.length && parts.every((part) => keyColumns.includes(part.name)),
    ) ?? [];
  const options = statement.slice(statement.lastIndexOf('\n) ENGINE='));
  return {
    schema,
    name,
    columns: rows.map((row) => ({
      name: row.name,
      nativeType: row.nativeType,
      charset: row.charset === null || row.charset === 'binary' ? undefined : row.charset,
      nullable: row.nullable === 'YES',
      default: row.default?.toString(),
      generated: /(VIRTUAL|STORED) GENERATED/.test(row.extra),
      isJson:
        (row.nativeType === 'longtext' && statement.includes(`CHECK (json_valid(${identifier(row.name)}))`)) ||
        undefined,
    })),
    key: key.map((part) => part.name),
    descending: key.filter((part) => part.isDescending).map((part) => part.name),
    collations: new Map(rows.map((row) => [row.name, row.collation])),
    engine: /ENGINE=(\w+)/.exec(options)?.[1] ?? '',
    isVersioned: Tokens.of(options).takeThrough('WITH SYSTEM VERSIONING'),
    statement,
  };
}

/** MariaDB's catalog hides foreign keys from a user who may only SELECT, so they are read from the statement. */
export function foreignKeysOf(statement: string, schema: string): ForeignKey[] {
  return itemsOf(statement).flatMap((item) => {
    if (!item.takeThrough('FOREIGN KEY (')) return [];
    const names = (): string[] => item.list().map((part) => part.name().toLowerCase());
    const columns = names();
    item.take('REFERENCES');
    const parent = item.table(schema);
    item.take('(');
    const parentColumns = names();
    const rules = item.words();
    const onDelete = rules.includes('DELETE CASCADE') ? 'cascade' : rules.includes('DELETE SET') ? 'set' : undefined;
    return [{ columns, parent, parentColumns, onDelete, updateCascades: /UPDATE (CASCADE|SET)/.test(rules) }];
  });
}

function uniqueIndexesOf(statement: string): { name: string; isDescending: boolean }[][] {
  return itemsOf(statement)
    .filter((item) => item.take('PRIMARY KEY', 'UNIQUE KEY') && item.takeThrough('('))
    .map((item) => item.list().map((part) => ({ name: part.name(), isDescending: part.takeThrough('DESC') })));
}

function itemsOf(statement: string): Tokens[] {
  const tokens = Tokens.of(statement);
  tokens.takeThrough('(');
  return tokens.list();
}
