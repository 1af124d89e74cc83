import { isDeepStrictEqual } from 'node:util';
import type { Table } from '../../../change/table.ts';
import type { Connection } from '../../../clients/mysql.ts';
import { readEntry, showCreateTable, type Entry } from '../schema/catalog.ts';
import { columnTypeOf } from '../schema/definition.ts';
import type { Server } from '../server.ts';
import { selected, type Selected } from './columns.ts';

/** How to read a layout's columns from the table as it is now. */
export interface Reading {
  readonly entry: Entry;
  /** Absent for a column that has changed. */
  readonly columns: readonly (Selected | undefined)[];
  readonly outdated: boolean;
}

/** Absent if the table is gone, or has another key. */
export async function readingOf(connection: Connection, table: Table): Promise<Reading | undefined> {
  const entry = await readEntry(connection, table);
  const columns = table.columns.map(({ name, nativeType, type }) => {
    const now = entry?.columns.find((column) => column.name === name && column.nativeType === nativeType);
    return now && columnTypeOf(now).kind === type.kind ? selected(now) : undefined;
  });
  const key = table.key.map((at) => columns[at] && table.columns[at]!.name);
  if (!entry || !isDeepStrictEqual(key, entry.key)) return undefined;
  return { entry, columns, outdated: columns.includes(undefined) };
}

/** Looks for DDL after each read, not before, so that the server starts on a chunk while we encode the last one. */
export class Readings {
  readonly #server: Server;
  readonly #known: WeakMap<Table, Reading> = new WeakMap();

  constructor(server: Server) {
    this.#server = server;
  }

  async read<Rows>(
    table: Table,
    work: (connection: Connection, reading: Reading) => Promise<Rows>,
  ): Promise<Rows | undefined> {
    const server = this.#server;
    for (;;) {
      const reading = this.#known.get(table) ?? (await server.use((connection) => readingOf(connection, table)));
      if (!reading) return undefined;
      this.#known.set(table, reading);
      const rows = server.use((connection) => work(connection, reading));
      await Promise.allSettled([rows]);
      if ((await server.use((connection) => showCreateTable(connection, table))) === reading.entry.statement)
        return rows;
      this.#known.delete(table);
    }
  }
}
