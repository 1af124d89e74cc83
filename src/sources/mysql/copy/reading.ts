import { isDeepStrictEqual } from 'node:util';
import type { Table } from '../../../change/table.ts';
import { errorNumber, qualified, type Connection } from '../../../clients/mysql.ts';
import { NO_SUCH_TABLE, readEntry, showCreateTable, type Entry } from '../schema/catalog.ts';
import { columnTypeOf } from '../schema/definition.ts';
import { selected, type Selected } from './columns.ts';

/** How to read a layout's columns from the table as it is now. */
export interface Reading {
  readonly entry: Entry;
  /** Absent for a column that has changed. */
  readonly columns: readonly (Selected | undefined)[];
  readonly outdated: boolean;
}

const readings = new WeakMap<Table, Reading>();

/**
 * Keeps DDL off the table until the connection's transaction ends. Absent if the table is gone, or has another key.
 */
export async function startReading(connection: Connection, table: Table): Promise<Reading | undefined> {
  try {
    await connection.query(`SELECT 1 FROM ${qualified(table)} LIMIT 0`);
  } catch (error) {
    if (NO_SUCH_TABLE.includes(errorNumber(error) ?? 0)) return undefined;
    throw error;
  }
  const known = readings.get(table);
  if (known && known.entry.statement === (await showCreateTable(connection, table))) return known;

  const entry = await readEntry(connection, table);
  const columns = table.columns.map(({ name, nativeType, type }) => {
    const now = entry?.columns.find((column) => column.name === name && column.nativeType === nativeType);
    return now && columnTypeOf(now).kind === type.kind ? selected(now) : undefined;
  });
  const key = table.key.map((at) => columns[at] && table.columns[at]!.name);
  if (!entry || !isDeepStrictEqual(key, entry.key)) return undefined;
  const reading = { entry, columns, outdated: columns.includes(undefined) };
  readings.set(table, reading);
  return reading;
}
