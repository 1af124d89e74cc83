import { createHash } from 'node:crypto';
import { stateChange, type Change, type Transaction } from '../../change/change.ts';
import { columnOf } from '../../change/column-of.ts';
import { TailraceError } from '../../change/error.ts';
import { keyOf, keyRow, type Key } from '../../change/key.ts';
import { oldValueRemedy } from '../../change/old-value-remedy.ts';
import type { Row } from '../../change/row.ts';
import type { Batch, Staleness, TableNews } from '../../change/source.ts';
import { mayIgnoreCase, qualifiedName, type Table } from '../../change/table.ts';
import type { Follow, ViewFeed } from '../../change/view.ts';
import type { Session } from '../session.ts';
import type { View } from './view.ts';

const BATCH_BYTES = 1 << 20;

export type Layout = Pick<TableNews, 'table' | 'memo'>;

/** What the checkpoint holds of a view. */
interface ViewMemo {
  /** A hash of all that its rows were made by. */
  readonly recipe: string;
  /** The pipeline may know nothing of these tables, but the source needs its notes on them back. */
  readonly followed: readonly Layout[];
}

export type SavedView = Layout & { readonly memo: ViewMemo };

/** A column of a followed table, and the view's column that holds its values. */
interface Link {
  readonly by: number;
  readonly column: number;
}

/** Turns changes of the tables that one view follows into changes of the view. */
export class Follower {
  readonly view: View;
  readonly #session: Session;
  readonly #follows: readonly Follow[];
  readonly #recipe: string;
  /** By qualified name. */
  readonly #followed: Map<string, Layout>;
  readonly #links = new WeakMap<Table, Link[]>();
  #isRedefined: boolean;

  constructor(session: Session, view: View, { key, follows }: ViewFeed, saved: SavedView | undefined) {
    this.view = view;
    this.#session = session;
    this.#follows = follows;
    this.#recipe = createHash('sha256')
      .update(JSON.stringify([view.definition, key, follows]))
      .digest('hex');
    this.#followed = new Map(saved?.memo.followed.map((layout) => [qualifiedName(layout.table), layout]));
    // A column that is no longer excluded makes it wider, with the same recipe.
    const isWider = view.table.columns.some(({ id }) => !saved?.table.columns.some((column) => column.id === id));
    this.#isRedefined = saved !== undefined && (saved.memo.recipe !== this.#recipe || isWider);
  }

  get followed(): Table[] {
    return [...this.#followed.values()].map(({ table }) => table);
  }

  follows(table: Table): boolean {
    return this.#followsOf(table).length > 0;
  }

  /** What a batch means for the view as a whole, if anything. */
  newsOf({ news, changes }: Batch): TableNews | undefined {
    let isNews = false;
    let reason: string | undefined;
    for (const { table, memo, gone, stale } of news) {
      const name = qualifiedName(table);
      const wasFollowed = this.#followed.delete(name);
      if (!this.follows(table)) continue;
      isNews = true;
      if (stale) reason = `${name}, which it follows, is in doubt (${stale.reason})`;
      else if (gone || !wasFollowed) reason = `${name}, which it follows, is ${gone ? 'gone' : 'new'}`;
      if (gone) continue;
      this.#followed.set(name, { table, memo });
      this.#link(table);
    }
    const truncate = changes.find(({ op, table }) => op === 'truncate' && this.#links.has(table));
    if (truncate) reason = `${qualifiedName(truncate.table)} was truncated`;

    // Unlike a copy, a repair is not started over by the next cause, and MySQL's cascades give one after another.
    let stale: Staleness | undefined = reason === undefined ? undefined : { reason, remedy: 'repair' };
    if (this.#isRedefined) stale = { reason: 'its definition has changed', remedy: 'copy' };
    this.#isRedefined = false;
    if (!isNews && !stale) return undefined;
    const memo: ViewMemo = { recipe: this.#recipe, followed: [...this.#followed.values()] };
    return { table: this.view.table, memo, stale };
  }

  /** The present state of each row that these changes may have touched, a megabyte or so at a time. */
  async *reread(changes: readonly Change[]): AsyncGenerator<Change[]> {
    const touched = this.#touchedValues(changes);
    if (touched.size === 0) return;
    await this.#session.database.awaitVisible(changes);
    const { table } = this.view;
    const keyColumn = table.key[0]!;
    const keys = touched.get(keyColumn) ?? new Set<Key>();
    for (const [column, values] of touched) {
      if (column === keyColumn) continue;
      const found = await Promise.all([this.view.keysWith(column, [...values]), this.#keysInSink(column, values)]);
      for (const key of found.flat()) keys.add(key);
    }
    const all = [...keys];
    for (let at = 0; at < all.length;) {
      const { rows, count } = await this.view.lookUp(all.slice(at), BATCH_BYTES);
      const absent = new Set(all.slice(at, (at += count)));
      for (const row of rows) absent.delete(keyOf(table, row));
      // The sink may have a row that is gone under another spelling of its key.
      const spellings = absent.size > 0 && mayIgnoreCase(table, keyColumn) ? this.#keysInSink(keyColumn, absent) : [];
      for (const key of await spellings) if (!keys.has(key) && keys.add(key)) all.push(key);
      yield this.#changesOf(absent, rows, changes.at(-1)!.transaction);
    }
  }

  #followsOf(table: Table): ViewFeed['follows'] {
    return this.#follows.filter((follow) => this.#session.options.sink.views!.names(follow.table, table));
  }

  #link(table: Table): void {
    const links = this.#followsOf(table).map((follow) => ({
      by: loggedColumn(table, follow),
      column: columnOf(this.view.table, follow.column),
    }));
    this.#links.set(table, links);
  }

  /** By the view's column. */
  #touchedValues(changes: readonly Change[]): Map<number, Set<string>> {
    const touched = new Map<number, Set<string>>();
    const note = (table: Table, { by, column }: Link, row: Row | undefined): void => {
      const value = row ? row.text(by) : null;
      if (value === undefined) throw unlogged(table, by);
      if (value === null) return;
      if (!touched.get(column)?.add(value)) touched.set(column, new Set([value]));
    };
    for (const { table, before, after } of changes) {
      for (const link of this.#links.get(table) ?? []) {
        note(table, link, before);
        note(table, link, after);
      }
    }
    return touched;
  }

  /** A row that has left the view, or no longer has the value, can be found only where it was sent. */
  async #keysInSink(column: number, values: ReadonlySet<string>): Promise<Key[]> {
    const { claim, delivery } = this.#session;
    const { table } = this.view;
    const tracked = this.#session.trackedOf(table);
    for (const observer of tracked?.observers ?? []) observer.doubt(column, values);
    await delivery.drain();
    return claim.keysWith!(table, column, [...values]);
  }

  #changesOf(absent: ReadonlySet<Key>, rows: readonly Row[], transaction: Transaction): Change[] {
    const { table } = this.view;
    return [
      ...[...absent].map((key, at) => stateChange('delete', table, keyRow(table, key), transaction, at)),
      ...rows.map((row, at) => stateChange('read', table, row, transaction, absent.size + at)),
    ];
  }
}

function loggedColumn(table: Table, { by }: Follow): number {
  if (by === undefined) {
    if (table.key.length === 1) return table.key[0]!;
    throw new TailraceError('config', `${qualifiedName(table)} is followed by its key, but has no key of one column.`, {
      remedy: 'Name its column and the view\'s in "follows": { by: COLUMN, column: VIEW_COLUMN }.',
    });
  }
  const at = columnOf(table, by);
  if (table.oldRow === 'key' && !table.key.includes(at)) throw unlogged(table, at);
  return at;
}

function unlogged(table: Table, at: number): TailraceError {
  const column = table.columns[at]!;
  const message = `${qualifiedName(table)} is followed by ${column.name}, which the log leaves out of old rows.`;
  return new TailraceError('setup', message, { remedy: oldValueRemedy(table, column) });
}
