/**
 * What a cell means. Every source decodes to one text form for each kind: the one PostgreSQL prints with
 * `DateStyle=ISO`, `IntervalStyle=iso_8601`, `TimeZone=UTC` and `bytea_output=hex`. The text is always valid UTF-8.
 */
export type ColumnType =
  /** `t` or `f`. */
  | { kind: 'boolean' }
  | { kind: 'integer'; bits: 8 | 16 | 32 | 64; unsigned?: boolean }
  /** The shortest digits that read back exactly (`0.1`, `1e+20`, `1.5e-07`), `NaN`, `Infinity` or `-Infinity`. */
  | { kind: 'float'; bits: 32 | 64 }
  /** Plain digits, padded to the scale if there is one; `NaN`, `Infinity` or `-Infinity`. */
  | { kind: 'decimal'; precision?: number; scale?: number }
  /** `\x00ff`. */
  | { kind: 'bytes' }
  /** `2024-03-04`, `0044-03-15 BC`, `infinity`, `-infinity`; from MySQL also with zero parts, as in `0000-00-00`. */
  | { kind: 'date' }
  /**
   * `04:05:06.789`, `04:05:06+05:30`, `2024-03-04 04:05:06.789` and `2024-03-04 04:05:06+00`. Fractions have no
   * trailing zeros. Timestamps have the special values of dates, and ` BC` comes last.
   */
  | { kind: 'time' | 'timetz' | 'timestamp' | 'timestamptz'; precision?: number }
  /** `P1Y2M3DT4H5M6.78S`, `PT-1H-30M`, `PT0S`, `infinity`, `-infinity`. */
  | { kind: 'interval' }
  | { kind: 'enum'; labels: readonly string[] }
  /** `{1,NULL}`, `{{"a b"},{c}}`, `[0:1]={1,2}`: PostgreSQL's array literal, of the elements' own forms. */
  | { kind: 'array'; element: ColumnType; delimiter: string }
  /** As the server prints them. `text` stands for every type that is not listed here, too. */
  | { kind: 'uuid' | 'json' | 'text' };

export interface Column {
  readonly name: string;
  /** Survives a rename. A column that was dropped and added again has a new one. */
  readonly id: string;
  readonly type: ColumnType;
  /** The source's own name for the type, with domains resolved: `numeric(12,2)`, `public.mood[]`, `int unsigned`. */
  readonly nativeType: string;
  /** Whether every server of this dialect knows `nativeType`. Enums, composites and extension types are not built in. */
  readonly builtIn: boolean;
  readonly nullable: boolean;
  /** The default as the catalog words it. It is never applied to a row. */
  readonly default?: string;
  readonly generated: boolean;
}

export type Dialect = 'postgresql' | 'mysql' | 'mariadb';

/** One layout of a table, without its excluded columns. Plain JSON, and never changed: DDL makes a new object. */
export interface Table {
  readonly dialect: Dialect;
  readonly database: string;
  /** On MySQL, the database. */
  readonly schema: string;
  readonly name: string;
  readonly columns: readonly Column[];
  /** Indexes into `columns`. Empty for a keyless table, whose old rows are then always whole. */
  readonly key: readonly number[];
  /** The primary key or first unique index, where the log does not identify rows by it. Debezium keys messages by it. */
  readonly declaredKey?: readonly number[];
  /** Whether updates and deletes carry the whole old row, or at most its key. */
  readonly oldRow: 'whole' | 'key';
}

export type TableName = Pick<Table, 'schema' | 'name'>;

export function keyNames({ key, columns }: Table): string[] {
  return key.map((at) => columns[at]!.name);
}

export function qualifiedName(table: TableName): string {
  return `${table.schema}.${table.name}`;
}

/** Whether a join on this column may match `ABC` with `abc`. */
export function mayIgnoreCase({ dialect, columns }: Table, column: number): boolean {
  const { type, nativeType } = columns[column]!;
  return type.kind === 'text' && (dialect !== 'postgresql' || nativeType.endsWith('citext'));
}
