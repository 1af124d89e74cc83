import type { Key } from '../../change/key.ts';
import type { Row } from '../../change/row.ts';
import type { Selection } from '../../change/selection.ts';
import type { Table, TableName } from '../../change/table.ts';
import { refuseExcluded } from '../../change/view-exclusion.ts';
import type { Views } from '../../change/view.ts';
import { identifier, qualified, select, type Connection } from '../../clients/mysql.ts';
import { isNumbered, literalOf, selected } from './copy/columns.ts';
import { Result } from './copy/result.ts';
import { tableOf, type ColumnDefinition } from './schema/definition.ts';
import { Server } from './server.ts';
import { textOf, traceView, type Part } from './view-lineage.ts';

interface ViewColumn extends ColumnDefinition {
  readonly collation: string | null;
}

const FIND = `
  SELECT TABLE_SCHEMA AS \`schema\`, TABLE_NAME AS name FROM information_schema.VIEWS
  WHERE LOWER(CONCAT(TABLE_SCHEMA, '.', TABLE_NAME)) IN (LOWER(?), LOWER(CONCAT(DATABASE(), '.', ?)))
  ORDER BY BINARY TABLE_NAME = SUBSTRING_INDEX(?, '.', -1) DESC LIMIT 1`;

const COLUMNS = `
  SELECT COLUMN_NAME AS name, COLUMN_TYPE AS nativeType, CHARACTER_SET_NAME AS charset, COLLATION_NAME AS collation
  FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? ORDER BY ORDINAL_POSITION`;

/** Else GROUP_CONCAT, and MariaDB's JSON_ARRAYAGG, cut a long result short. It also decides their columns' types. */
const SETTINGS = 'SET group_concat_max_len = 1073741824';

export class MysqlViews implements Views {
  readonly #server: Server;
  readonly #selection: Selection;
  readonly #columns = new WeakMap<Table['columns'], readonly ViewColumn[]>();
  readonly #parts = new WeakMap<Table['columns'], readonly Part[]>();

  constructor(url: string, selection: Selection) {
    this.#server = new Server(url);
    this.#selection = selection;
  }

  async describe(name: string): Promise<Table | undefined> {
    const [view] = await this.#server.select<TableName>(FIND, [name, name, name]);
    if (!view) return undefined;
    const all = await this.#readColumns(view);
    if (all.length === 0) return undefined;
    const lineage = await traceView(this.#server, view);
    this.#selection.checkColumns({ ...view, columns: all });
    refuseExcluded(view, lineage, this.#selection);
    const columns = all.filter((column) => !this.#selection.excludes(view, column.name));
    const { dialect } = await this.#server.facts();
    const table = tableOf({ ...view, columns, key: [] }, dialect, new Map(columns.map((one) => [one.name, one.name])));
    this.#columns.set(table.columns, columns);
    this.#parts.set(table.columns, lineage.parts);
    return { ...table, oldRow: 'key' };
  }

  async definition(view: Table): Promise<string | undefined> {
    const text = await textOf(this.#server, { ...view, kind: 'view' });
    const inner = [];
    for (const part of this.#parts.get(view.columns)!) inner.push(await textOf(this.#server, part));
    const columns = await this.#readColumns(view);
    return text !== undefined && columns.length > 0 ? JSON.stringify([text, columns, ...inner]) : undefined;
  }

  keysAfter(view: Table, after: Key | undefined, limit: number): Promise<Key[]> {
    const key = this.#keyOf(view);
    const above = after === undefined ? 'TRUE' : `${identifier(key.name)} > ${literalOf(key, key.collation, after)}`;
    // An ENUM is compared with a text by its label, but sorted by its number.
    const order = isNumbered(key) ? `CONCAT(${identifier(key.name)})` : identifier(key.name);
    return this.#keys(view, `${above} ORDER BY ${order} LIMIT ${limit}`);
  }

  keysWith(view: Table, column: number, values: readonly string[]): Promise<Key[]> {
    return this.#keys(view, among(this.#columns.get(view.columns)![column]!, values));
  }

  rows(view: Table, keys: readonly Key[]): Promise<Row[]> {
    return this.#read(view, this.#columns.get(view.columns)!, among(this.#keyOf(view), keys));
  }

  close(): void {
    this.#server.close();
  }

  #keyOf(view: Table): ViewColumn {
    return this.#columns.get(view.columns)![view.key[0]!]!;
  }

  /** A view whose tables have changed under it has none. */
  async #readColumns({ schema, name }: TableName): Promise<ViewColumn[]> {
    const rows = await this.#use((connection) => select<ViewColumn>(connection, COLUMNS, [schema, name]));
    return rows.map((row) => ({
      ...row,
      charset: !row.charset || row.charset === 'binary' ? undefined : row.charset,
      nullable: true,
      generated: false,
    }));
  }

  async #keys(view: Table, rest: string): Promise<Key[]> {
    const key = this.#keyOf(view);
    const rows = await this.#read(view, [key], `${identifier(key.name)} IS NOT NULL AND ${rest}`);
    return rows.map((row) => row.text(0)!);
  }

  #read(view: Table, columns: readonly ViewColumn[], where: string): Promise<Row[]> {
    const rest = `FROM ${qualified(view)} WHERE ${where}`;
    return this.#use((connection) =>
      new Result(connection, columns.map(selected), columns.length, rest).read(Infinity),
    );
  }

  #use<Found>(work: (connection: Connection) => Promise<Found>): Promise<Found> {
    return this.#server.use((connection) => connection.query(SETTINGS).then(() => work(connection)));
  }
}

function among(column: ViewColumn, values: readonly string[]): string {
  const literals = values.flatMap((value) => literalOf(column, column.collation, value) ?? []);
  return literals.length > 0 ? `${identifier(column.name)} IN (${literals.join()})` : 'FALSE';
}
