import type { TableName } from '../../../change/table.ts';
import { qualified, type Connection } from '../../../clients/mysql.ts';
import { foreignKeysOf, showCreateTable, type Entry, type ForeignKey } from './catalog.ts';

/** A table whose changes InnoDB carries into a captured one, directly or not, without logging the result. */
export interface Ancestor extends TableName {
  readonly onDelete: boolean;
  /** The columns whose updates cascade, in lower case. */
  readonly columns: readonly string[];
}

/** Follows foreign keys upwards, and reads each table's only once. */
export class Ancestry {
  readonly #connection: Connection;
  readonly #foreignKeys: Map<string, ForeignKey[]> = new Map();

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async of(entry: Entry): Promise<Ancestor[]> {
    const found = new Map<string, Ancestor>();
    const columns = entry.columns.map(({ name }) => name.toLowerCase());
    const queue: Ancestor[] = [{ schema: entry.schema, name: entry.name, onDelete: true, columns }];
    for (const child of queue) {
      for (const key of await this.#keysOf(child)) {
        const matters = key.columns.some((column) => child.columns.includes(column));
        const deletes = key.onDelete === 'cascade' ? child.onDelete : key.onDelete === 'set' && matters;
        const known = found.get(qualified(key.parent)) ?? { ...key.parent, onDelete: false, columns: [] };
        const updates =
          key.updateCascades && matters ? key.parentColumns.filter((one) => !known.columns.includes(one)) : [];
        if (updates.length === 0 && (known.onDelete || !deletes)) continue;
        const grown = { ...known, onDelete: known.onDelete || deletes, columns: [...known.columns, ...updates] };
        found.set(qualified(grown), grown);
        queue.push(grown);
      }
    }
    return [...found.values()];
  }

  async #keysOf(table: TableName): Promise<ForeignKey[]> {
    const keys =
      this.#foreignKeys.get(qualified(table)) ??
      foreignKeysOf((await showCreateTable(this.#connection, table)) ?? '', table.schema);
    this.#foreignKeys.set(qualified(table), keys);
    return keys;
  }
}
