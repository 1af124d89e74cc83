import { TailraceError } from '../../../change/error.ts';
import { qualifiedName, type ColumnType, type Table, type TableName } from '../../../change/table.ts';
import { ADDRESS_TYPES } from '../values/addresses.ts';

export interface ColumnDefinition {
  readonly name: string;
  /** COLUMN_TYPE. */
  readonly nativeType: string;
  /** Absent for all but text. */
  readonly charset?: string | undefined;
  readonly nullable: boolean;
  readonly default?: string | undefined;
  readonly generated: boolean;
  /** MariaDB's JSON is LONGTEXT with a check. */
  readonly isJson?: boolean | undefined;
}

/** A table as the catalog, or a table map, describes it. */
export interface Definition extends TableName {
  readonly columns: readonly ColumnDefinition[];
  /** The primary key, or the unique index of NOT NULL columns that the server takes for it. */
  readonly key: readonly string[];
}

/** What follows a column through renames. */
export interface Identity {
  readonly id: string;
  /** Its name, and then its earlier ones: a column that was excluded stays so. */
  readonly names: readonly string[];
  /** The name that its table had when it was excluded. */
  readonly from?: TableName | undefined;
}

const INTEGER_BITS: Readonly<Record<string, 8 | 16 | 32 | 64>> = {
  tinyint: 8,
  smallint: 16,
  mediumint: 32,
  int: 32,
  bigint: 64,
};
const BINARY = /binary$|blob$|^geom|point$|linestring$|polygon$|^vector$/;
const ESCAPES: Readonly<Record<string, string>> = { n: '\n', r: '\r', 0: '\0' };

export function baseTypeOf({ nativeType }: Pick<ColumnDefinition, 'nativeType'>): string {
  return /^\w*/.exec(nativeType)![0];
}

export function columnTypeOf(column: ColumnDefinition): ColumnType {
  const { nativeType } = column;
  const base = baseTypeOf(column);
  const [precision = 0, scale = 0] = /^\w+\(([\d,]+)\)/.exec(nativeType)?.[1]!.split(',').map(Number) ?? [];
  const bits = INTEGER_BITS[base];
  if (bits) return { kind: 'integer', bits, ...(nativeType.includes('unsigned') && { unsigned: true }) };
  if (base === 'json' || column.isJson) return { kind: 'json' };
  if (BINARY.test(base)) return { kind: 'bytes' };
  switch (base) {
    case 'year':
      return { kind: 'integer', bits: 16 };
    case 'bit':
      return precision === 1
        ? { kind: 'boolean' }
        : { kind: 'integer', bits: 64, ...(precision === 64 && { unsigned: true }) };
    case 'float':
    case 'double':
      return { kind: 'float', bits: base === 'float' ? 32 : 64 };
    case 'decimal':
      return { kind: 'decimal', precision, scale };
    case 'date':
    case 'uuid':
      return { kind: base };
    case 'time':
      return { kind: 'interval' };
    case 'datetime':
    case 'timestamp':
      return { kind: base === 'datetime' ? 'timestamp' : 'timestamptz', precision };
    case 'enum':
      // The catalog prints a question mark for a character outside the Basic Multilingual Plane.
      return nativeType.includes('?') ? { kind: 'text' } : { kind: 'enum', labels: labelsOf(nativeType) };
    default:
      return { kind: 'text' };
  }
}

export function labelsOf(nativeType: string): string[] {
  return Array.from(nativeType.matchAll(/'((?:[^']|'')*)'/g), ([, label]) =>
    label!.replace(/''|\\(.)/g, (_, escaped: string = "'") => ESCAPES[escaped] ?? escaped),
  );
}

/** Whether the catalog's column could be the one that a table map describes. */
export function fits(column: ColumnDefinition, logged: ColumnDefinition): boolean {
  return (
    column.name === logged.name &&
    column.nullable === logged.nullable &&
    column.charset === logged.charset &&
    storedType(column) === storedType(logged)
  );
}

/** A type without what the binlog leaves out. */
function storedType({ nativeType }: ColumnDefinition): string {
  const address = ADDRESS_TYPES[nativeType];
  if (address) return `binary(${address.size})`;
  return nativeType
    .replace(/^(\w*int|year|float|double|vector)\([\d,]+\)/, '$1')
    .replace(/ zerofill$| \/\*[^']*\*\/$/, '')
    .replace(/^geomcollection/, 'geometrycollection')
    .replace(/[?\u{10000}-\u{10ffff}]+/gu, '?');
}

/** The table that sinks see, of the columns that have an id. */
export function tableOf(definition: Definition, dialect: Table['dialect'], ids: ReadonlyMap<string, string>): Table {
  const { schema, name } = definition;
  const hiddenKey = definition.key.find((column) => !ids.has(column));
  if (hiddenKey) {
    throw new TailraceError(
      'config',
      `The excluded column ${hiddenKey} is in the key of ${qualifiedName(definition)}.`,
      {
        remedy: 'Remove it from "exclude_columns", or leave the table out.',
      },
    );
  }
  const columns = definition.columns
    .filter((column) => ids.has(column.name))
    .map((column) => ({
      name: column.name,
      id: ids.get(column.name)!,
      type: columnTypeOf(column),
      nativeType: column.nativeType,
      builtIn: true,
      nullable: column.nullable,
      ...(column.default !== undefined && { default: column.default }),
      generated: column.generated,
    }));
  const key = definition.key.map((part) => columns.findIndex((column) => column.name === part));
  return { dialect, database: schema, schema, name, columns, key, oldRow: 'whole' };
}
