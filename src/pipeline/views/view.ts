import { columnOf } from '../../change/column-of.ts';
import { TailraceError } from '../../change/error.ts';
import { describeKey, keyOf, type Key } from '../../change/key.ts';
import { ROW_OVERHEAD, type Row } from '../../change/row.ts';
import type { Chunk, Lookup } from '../../change/source.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import type { ViewFeed, Views } from '../../change/view.ts';

const FIRST_KEYS = 100;
const MOST_KEYS = 10_000;

/** One definition of a view, read as a keyed table. Once the definition changes, it throws, and the flow starts afresh. */
export class View {
  readonly table: Table;
  readonly definition: string;
  readonly #views: Views;
  /** Of the rows that were read last. */
  #rowBytes: number | undefined;

  private constructor(views: Views, table: Table, definition: string) {
    this.#views = views;
    this.table = table;
    this.definition = definition;
  }

  /** Gives nothing if there is no such view. */
  static async open(views: Views, { view, key }: ViewFeed): Promise<View | undefined> {
    const found = await views.describe(view);
    const definition = found && (await views.definition(found));
    if (definition === undefined) return undefined;
    // Described again, so that the layout is no older than the definition that will vouch for it.
    const table = await views.describe(view);
    return table && new View(views, { ...table, key: [columnOf(table, key)] }, definition);
  }

  async check(): Promise<void> {
    if ((await this.#views.definition(this.table)) === this.definition) return;
    throw new TailraceError('unavailable', `The view ${qualifiedName(this.table)} has been changed or dropped.`);
  }

  async readChunk(cursor: Key | undefined, bytes: number): Promise<Chunk> {
    const limit = this.#keysFor(bytes);
    const keys = await this.#checked(this.#views.keysAfter(this.table, cursor, limit));
    const next = keys.length < limit ? undefined : keys.at(-1);
    return { rows: await this.#rows([...new Set(keys)]), outdated: false, next, progress: next === undefined ? 1 : 0 };
  }

  async lookUp(keys: readonly Key[], bytes: number): Promise<Lookup> {
    const count = Math.min(keys.length, this.#keysFor(bytes));
    return { rows: await this.#rows(keys.slice(0, count)), outdated: false, count };
  }

  keysWith(column: number, values: readonly string[]): Promise<Key[]> {
    return this.#checked(this.#views.keysWith(this.table, column, values));
  }

  #keysFor(bytes: number): number {
    return this.#rowBytes === undefined ? FIRST_KEYS : Math.min(Math.ceil(bytes / this.#rowBytes), MOST_KEYS);
  }

  async #rows(keys: readonly Key[]): Promise<Row[]> {
    if (keys.length === 0) return [];
    const rows = await this.#checked(this.#views.rows(this.table, keys));
    if (rows.length > 0) this.#rowBytes = ROW_OVERHEAD + rows.reduce((sum, row) => sum + row.size(), 0) / rows.length;
    const seen = new Set<Key>();
    for (const row of rows) {
      const key = keyOf(this.table, row);
      // Two spellings of one key also find its row twice, so it is asked for alone.
      if (seen.has(key) && (await this.#views.rows(this.table, [key])).length > 1) {
        const message = `The view ${qualifiedName(this.table)} has several rows with ${describeKey(this.table, key)}.`;
        throw new TailraceError('setup', message, {
          remedy: 'Make it give one row for each key: aggregate the tables that have many rows to one.',
        });
      }
      seen.add(key);
    }
    return rows;
  }

  /** A changed view outranks whatever the query gave or threw. */
  async #checked<Result>(reading: Promise<Result>): Promise<Result> {
    await reading.catch(() => {});
    await this.check();
    return reading;
  }
}
