import { isDeepStrictEqual } from 'node:util';
import type { TailraceError } from '../../change/error.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { writeRaw } from '../../formats/json/write-value.ts';
import { cellWriter, loggedType } from './binlog/cells.ts';
import { Header, type Event } from './binlog/event.ts';
import { impassable } from './binlog/input.ts';
import type { Cell } from './binlog/rows.ts';
import { readTableMap, tableIdOf, Type, type LoggedColumn, type TableMap } from './binlog/table-map.ts';
import { readEntry } from './schema/catalog.ts';
import { fits, type ColumnDefinition, type Definition } from './schema/definition.ts';
import type { Layout, Layouts } from './schema/layouts.ts';
import { faultOf } from './schema/survey.ts';
import type { Server } from './server.ts';
import type { Charsets } from './values/charsets.ts';
import type { CellWriter } from './values/slab.ts';

/** How to read the row events that follow one table map. */
export interface Mapping {
  readonly name: string;
  /** Absent if it is not captured. */
  readonly table: Table | undefined;
  /** Absent if a column has a type whose values we cannot even step over. */
  readonly cells: readonly Cell[] | undefined;
  /** The captured tables that its deletes cascade into, and those that updates of some columns do. */
  readonly onDelete: readonly Table[];
  readonly onUpdate: readonly Table[];
  /** Copies just those columns, as they are. Absent if the log does not name them. */
  readonly referenced: { readonly cells: readonly Cell[]; readonly width: number } | undefined;
}

/** A captured table as its map describes it. */
interface Logged extends Definition {
  readonly writers: ReadonlyMap<string, (column: ColumnDefinition) => CellWriter>;
}

/** MariaDB's hash of a long unique key is logged, but cannot be selected. */
const HASH_COLUMN = /^DB_ROW_HASH_\d+$/;
/** MariaDB logs a sequence as a table that starts with this. */
const SEQUENCE_COLUMN = 'next_not_cached_value';
const MAX_MAPPINGS = 10_000;

/** Turns table maps into mappings, and remembers them, as every statement repeats its tables' maps. */
export class Mappings {
  readonly #server: Server;
  readonly #layouts: Layouts;
  readonly #charsets: Charsets;
  readonly #lenient: boolean;
  readonly #byId: Map<number, { mapping: Mapping; body: Buffer; revision: number }> = new Map();

  constructor(server: Server, layouts: Layouts, charsets: Charsets, lenient: boolean = false) {
    this.#server = server;
    this.#layouts = layouts;
    this.#charsets = charsets;
    this.#lenient = lenient;
  }

  get(tableId: number): Mapping | undefined {
    return this.#byId.get(tableId)?.mapping;
  }

  knows(event: Event): boolean {
    const known = this.#byId.get(tableIdOf(event));
    if (known?.revision !== this.#layouts.revision) return false;
    return known.body.compare(event.bytes, event.start + Header.length, event.end) === 0;
  }

  /** To be called between transactions. */
  trim(): void {
    if (this.#byId.size > MAX_MAPPINGS) this.#byId.clear();
  }

  /** Reads a map. If it has news of a layout, nothing changes until the returned function is called. */
  async read(event: Event, gtid: string): Promise<(() => void) | undefined> {
    const map = readTableMap(event, (await this.#server.facts()).dialect);
    const remember = (logged?: Logged, layout?: Layout): undefined => {
      const body = Buffer.from(event.bytes.subarray(event.start + Header.length, event.end));
      const mapping = this.#mapping(map, logged, layout);
      this.#byId.set(tableIdOf(event), { mapping, body, revision: this.#layouts.revision });
    };
    if (!this.#layouts.scope.includes(map) || map.columns[0]!.name === SEQUENCE_COLUMN) return remember();

    const logged = await this.#describe(map);
    const known = this.#layouts.get(map);
    if (known && !known.memo.unsettled?.identities && matches(known.memo.definition, logged))
      return remember(logged, known);

    // The catalog may be ahead of the log, so it only adds to a column that the log agrees with.
    const live = await this.#server.use((connection) => readEntry(connection, map));
    const fault = live && faultOf(live);
    if (fault && this.#lenient) return remember();
    if (fault) throw fault;
    const hints = [...(live?.columns ?? []), ...(known?.memo.definition.columns ?? [])];
    const columns = logged.columns.map((column) => hints.find((hint) => fits(hint, column)) ?? column);
    // Where letter case does not count, the log may spell the table in another way than the catalog.
    const { schema, name } = known?.table ?? map;
    return () => remember(logged, this.#layouts.learn({ schema, name, columns, key: logged.key }, gtid));
  }

  async #describe(map: TableMap): Promise<Logged> {
    const { dialect } = await this.#server.facts();
    const columns: ColumnDefinition[] = [];
    const writers = new Map<string, (column: ColumnDefinition) => CellWriter>();
    for (const column of map.columns) {
      const { name, collation, nullable } = column;
      if (name === undefined) throw unreadable(map, 'has no column names', "SET GLOBAL binlog_row_metadata = 'FULL';");
      if (!isReadable(column)) throw unreadable(map, `has the unknown type ${column.type} for ${name}`);
      if (HASH_COLUMN.test(name)) continue;
      const charset = collation === undefined ? undefined : await this.#charsets.ofCollation(collation);
      const type = loggedType(column, charset, dialect);
      const charsetName = charset?.name === 'binary' ? undefined : charset?.name;
      columns.push({ name, nativeType: type.nativeType, charset: charsetName, nullable, generated: false });
      writers.set(name, (defined) => cellWriter(type, defined));
    }
    return { schema: map.schema, name: map.name, columns, key: map.key.map((at) => map.columns[at]!.name!), writers };
  }

  #mapping(map: TableMap, logged?: Logged, layout?: Layout): Mapping {
    const cellsOf = (names: readonly string[], writerOf: (name: string) => CellWriter): Cell[] =>
      map.columns.map(({ name = '', size, prefix, type }) => {
        const target = names.indexOf(name);
        return { size, prefix, isJson: type === Type.json, target, write: target < 0 ? undefined : writerOf(name) };
      });
    const captured = layout?.table.columns.map(({ name }) => name) ?? [];
    const writerOf = (name: string): CellWriter =>
      logged!.writers.get(name)!(layout!.memo.definition.columns.find((column) => column.name === name)!);

    const descendants = this.#layouts.descendants(map);
    const watched = descendants.flatMap(({ through }) => through.columns);
    const referenced = map.columns.flatMap(({ name = '' }) => (watched.includes(name.toLowerCase()) ? [name] : []));
    return {
      name: qualifiedName(map),
      table: layout?.table,
      cells: map.columns.every(isReadable) ? cellsOf(captured, writerOf) : undefined,
      onDelete: descendants.filter(({ through }) => through.onDelete).map(({ table }) => table),
      onUpdate: descendants.filter(({ through }) => through.columns.length > 0).map(({ table }) => table),
      referenced:
        referenced.length > 0 ? { cells: cellsOf(referenced, () => writeRaw), width: referenced.length } : undefined,
    };
  }
}

function isReadable({ size, prefix }: LoggedColumn): boolean {
  return size + prefix > 0;
}

function matches(definition: Definition, logged: Definition): boolean {
  return (
    definition.columns.length === logged.columns.length &&
    definition.columns.every((column, at) => fits(column, logged.columns[at]!)) &&
    isDeepStrictEqual(definition.key, logged.key)
  );
}

function unreadable(map: TableMap, why: string, statement?: string): TailraceError {
  const fix = statement ? `Run: ${statement}` : 'Leave the table out of "tables", or upgrade Tailrace.';
  return impassable(`The binlog ${why} in table ${qualifiedName(map)}.`, fix);
}
