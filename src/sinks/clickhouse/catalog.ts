import { literal, type ClickHouse } from './client.ts';

/** What Tailrace notes in a table's comment. ClickHouse has no transactions, so each step of a change is noted as it is made. */
export interface TableNote {
  readonly format: 1;
  readonly flow: string;
  readonly source: string;
  /** Raised before any step that leaves the rows in need of a copy. */
  readonly generation: number;
  /** It has had rows. Deletes are rows too, so if it now has none, somebody emptied it. */
  readonly filled: boolean;
}

/** What Tailrace notes in a column's comment: the source's column that it holds. */
export interface ColumnNote {
  readonly id: string;
  readonly nativeType: string;
}

export interface StoredColumn extends ColumnNote {
  readonly name: string;
  /** Without `Nullable`. */
  readonly type: string;
  readonly isKey: boolean;
}

export interface StoredTable {
  readonly name: string;
  readonly uuid: string;
  readonly empty: boolean;
  /** Absent if Tailrace did not make it. */
  readonly note: TableNote | undefined;
}

const MARK = 'tailrace ';

export const comment = (note: TableNote | ColumnNote): string => literal(MARK + JSON.stringify(note));

function noteOf<Note>(text: string): Note | undefined {
  return text.startsWith(`${MARK}{`) ? (JSON.parse(text.slice(MARK.length)) as Note) : undefined;
}

export async function storedTables(client: ClickHouse, names: readonly string[]): Promise<Map<string, StoredTable>> {
  const tables = await tablesWhere(client, `name IN (${['', ...names].map(literal).join(', ')})`);
  return new Map(tables.map((table) => [table.name, table]));
}

export function tablesStartingWith(client: ClickHouse, prefix: string): Promise<StoredTable[]> {
  return tablesWhere(client, `startsWith(name, ${literal(prefix)})`);
}

async function tablesWhere(client: ClickHouse, condition: string): Promise<StoredTable[]> {
  const rows = await client.select<{ name: string; uuid: string; total_rows: string | null; comment: string }>(
    `SELECT name, uuid, total_rows, comment FROM system.tables WHERE database = ${literal(client.database)} AND ${condition}`,
  );
  return rows.map(({ name, uuid, total_rows, comment: text }) => ({
    name,
    uuid,
    empty: total_rows === '0',
    note: noteOf(text),
  }));
}

/** The columns that Tailrace has not noted as the source's. */
export async function otherColumns(client: ClickHouse, table: string): Promise<string[]> {
  const rows = await client.select<{ name: string }>(
    `SELECT name FROM system.columns WHERE database = ${literal(client.database)} AND table = ${literal(table)}
       AND NOT startsWith(comment, '${MARK}{')`,
  );
  return rows.map(({ name }) => name);
}

/** Leaves out the user's columns, and the version and its like. */
export async function storedColumns(client: ClickHouse, table: string): Promise<StoredColumn[]> {
  const rows = await client.select<{ name: string; type: string; is_in_sorting_key: number; comment: string }>(
    `SELECT name, type, is_in_sorting_key, comment FROM system.columns
     WHERE database = ${literal(client.database)} AND table = ${literal(table)}`,
  );
  return rows.flatMap(({ name, type, is_in_sorting_key, comment: text }) => {
    const note = noteOf<ColumnNote>(text);
    return note
      ? { ...note, name, type: type.replace(/^Nullable\((.*)\)$/, '$1'), isKey: is_in_sorting_key === 1 }
      : [];
  });
}
