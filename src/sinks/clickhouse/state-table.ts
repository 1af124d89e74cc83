import { randomUUID } from 'node:crypto';
import { pairColumns } from '../../change/column-pairs.ts';
import { TailraceError } from '../../change/error.ts';
import type { Target } from '../../change/sink.ts';
import { keyNames, qualifiedName, type Column, type Table } from '../../change/table.ts';
import {
  comment,
  storedColumns,
  storedTables,
  tablesStartingWith,
  type StoredTable,
  type TableNote,
} from './catalog.ts';
import { identifier, literal, type ClickHouse } from './client.ts';
import { widens } from './column-types.ts';
import { alterColumns, definition, differs, plan, refuseTakenNames, respelt, type Planned } from './columns.ts';
import { DELETED, DURABLE, LOADED_AT, OWN_PREFIX, ROWS_SUFFIX, VERSION, viewName } from './names.ts';
import type { Ownership } from './ownership.ts';

const SPARE_SUFFIX = '__new';

/** The table that holds a source table's current rows, and the view on it. */
export class StateTable {
  readonly name: string;
  readonly table: Table;
  /** Each column's type, once fitted. */
  types: readonly string[] = [];
  readonly #client: ClickHouse;
  readonly #ownership: Ownership;
  #note: TableNote;
  #uuid = '';

  constructor(client: ClickHouse, ownership: Ownership, flow: string, table: Table) {
    this.name = viewName(table) + ROWS_SUFFIX;
    this.table = table;
    this.#client = client;
    this.#ownership = ownership;
    this.#note = { format: 1, flow, source: qualifiedName(table), generation: 0, filled: false };
  }

  /** The caller holds the table. `asText` names columns that must become text. */
  async fit(previous: Table | undefined, asText: readonly Column[] = []): Promise<Target> {
    await this.#dropSpares();
    const found = await this.#find();
    await this.#refuseForeign(found);
    const stored = found ? await storedColumns(this.#client, this.name) : [];
    const planned = plan(this.table, pairColumns(this.table.columns, stored), asText);
    this.types = planned.map(({ type }) => type);
    this.#note = found?.note ?? this.#note;

    const oldKey = stored.filter(({ isKey }) => isKey);
    const key = planned.filter(({ isKey }) => isKey);
    const sameKey = key.length === oldKey.length && key.every(({ old }) => old?.isKey);
    if (!found) await this.#create(this.name, planned);
    else if (!sameKey || key.some(({ column, type, old }) => old!.name !== column.name || old!.type !== type)) {
      await this.#rebuild(planned, sameKey && key.every(({ type, old }) => widens(old!.type, type)));
    } else {
      await refuseTakenNames(this.#client, this.name, planned);
      const lostColumn = planned.some(
        ({ old, column }) => !old && previous?.columns.some(({ id }) => id === column.id),
      );
      if (lostColumn || planned.some(differs) || (found.empty && this.#note.filled)) {
        await this.#amend({ generation: this.#note.generation + 1, filled: !found.empty });
      }
      // A cast that fails would leave a mutation stuck, so such a column starts anew.
      const kept = planned.map((each) =>
        each.old && widens(each.old.type, each.type) ? each : { ...each, old: undefined },
      );
      for (const column of stored.filter((each) => !kept.some(({ old }) => old === each))) {
        await this.#client.run(`ALTER TABLE ${this.#quoted} DROP COLUMN ${identifier(column.name)}`);
      }
      await alterColumns(this.#client, this.name, kept);
    }

    const names = this.table.columns.map(({ name }) => identifier(name)).join(', ');
    await this.#client.run(`
      CREATE OR REPLACE VIEW ${this.#client.table(viewName(this.table))}
      AS SELECT ${names} FROM ${this.#quoted} FINAL WHERE ${DELETED} = 0`);
    const { uuid, empty } = (await this.#find())!;
    this.#uuid = uuid;
    return { identity: `${uuid}/${this.#note.generation}`, empty, truncates: false };
  }

  /** This object goes on expecting the table as it was, so nothing that was written to that one can be saved. */
  async turnToText(columns: readonly Column[]): Promise<void> {
    await new StateTable(this.#client, this.#ownership, this.#note.flow, this.table).fit(this.table, columns);
  }

  /** Returns a test of whether a table is still the one that was fitted, with all that has been written by now. */
  expectation(): (found: StoredTable | undefined) => boolean {
    const { generation, filled } = this.#note;
    return (found) => found?.uuid === this.#uuid && found.note?.generation === generation && !(found.empty && filled);
  }

  async noteFilled(): Promise<void> {
    if (this.#note.filled) return;
    await this.#ownership.altering(this.name, async () => {
      if (this.expectation()(await this.#find())) await this.#amend({ filled: true });
    });
  }

  get #quoted(): string {
    return this.#client.table(this.name);
  }

  async #find(): Promise<StoredTable | undefined> {
    return (await storedTables(this.#client, [this.name])).get(this.name);
  }

  async #amend(change: Partial<TableNote>): Promise<void> {
    this.#note = { ...this.#note, ...change };
    await this.#client.run(`ALTER TABLE ${this.#quoted} MODIFY COMMENT ${comment(this.#note)}`);
  }

  async #create(name: string, planned: readonly Planned[]): Promise<void> {
    this.#note = { ...this.#note, filled: false };
    const key = keyNames(this.table).map(identifier);
    await this.#client.run(`
      CREATE TABLE ${this.#client.table(name)} (
        ${planned.map(definition).join(', ')},
        ${VERSION} UInt64 CODEC(Delta, LZ4), ${DELETED} UInt8, ${LOADED_AT} DateTime64(3, 'UTC') DEFAULT now64(3))
      ENGINE = ReplacingMergeTree(${VERSION}, ${DELETED}) ORDER BY (${key.join(', ')}) ${DURABLE}
      COMMENT ${comment(this.#note)}`);
  }

  /** ClickHouse cannot alter a sorting key. Where the rows keep their keys, they serve readers until they are copied. */
  async #rebuild(planned: readonly Planned[], carryRows: boolean): Promise<void> {
    const spare = `${this.name}${SPARE_SUFFIX}_${randomUUID().slice(0, 8)}`;
    await this.#create(spare, planned);
    if (carryRows) {
      const carried = planned.filter(({ old, type }) => old && widens(old.type, type));
      const values = carried.map((each) => {
        const name = identifier(each.old!.name);
        return respelt(each, `toString(${name})`) ?? name;
      });
      const own = `${VERSION}, ${DELETED}, ${LOADED_AT}`;
      await this.#client.run(`
        INSERT INTO ${this.#client.table(spare)} (${carried.map(({ column }) => identifier(column.name)).join(', ')}, ${own})
        SELECT ${values.join(', ')}, ${own} FROM ${this.#quoted}`);
    }
    // An owner that takes over after this check drops the spare, so a late exchange fails.
    await this.#ownership.check();
    await this.#client.run(`EXCHANGE TABLES ${this.#client.table(spare)} AND ${this.#quoted}`);
    await this.#dropSpares();
  }

  async #dropSpares(): Promise<void> {
    for (const { name, note } of await tablesStartingWith(this.#client, this.name + SPARE_SUFFIX)) {
      if (note?.flow !== this.#note.flow || note.source !== this.#note.source) continue;
      await this.#client.run(`DROP TABLE IF EXISTS ${this.#client.table(name)} SETTINGS max_table_size_to_drop = 0`);
    }
  }

  async #refuseForeign(found: StoredTable | undefined): Promise<void> {
    const view = viewName(this.table);
    const refuse = (why: string, remedy: string): never => {
      throw new TailraceError('setup', `Cannot copy ${this.#note.source} to ${this.#client.table(view)}: ${why}.`, {
        remedy,
      });
    };
    const reserved = this.table.columns.find(({ name }) => name.startsWith(OWN_PREFIX));
    if (reserved) refuse(`its column ${reserved.name} is named like Tailrace's own`, 'Add it to "exclude_columns".');
    const elsewhere = 'Drop or rename that, or give the sink a database of its own.';
    if (found && !found.note) refuse(`Tailrace did not make the table ${this.name}`, elsewhere);
    if (found?.note && (found.note.flow !== this.#note.flow || found.note.source !== this.#note.source)) {
      refuse(`${this.name} is the copy that ${found.note.flow} keeps of ${found.note.source}`, elsewhere);
    }
    const others = await this.#client.select(`
      SELECT name FROM system.tables WHERE database = ${literal(this.#client.database)} AND name = ${literal(view)}
        AND NOT (engine = 'View' AND position(create_table_query, '${DELETED}') > 0)`);
    if (others.length > 0) refuse('a table or a view of that name is there already', elsewhere);
  }
}
