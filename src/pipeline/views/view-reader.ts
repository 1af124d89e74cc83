import { setTimeout as sleep } from 'node:timers/promises';
import { TailraceError } from '../../change/error.ts';
import type { Batch, Database, Positions, Reader, Resume, TableNews } from '../../change/source.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import type { ViewFeed, ViewFeeds } from '../../change/view.ts';
import type { Session } from '../session.ts';
import { Follower, type Layout, type SavedView } from './follower.ts';
import { View } from './view.ts';

const WATCH_INTERVAL_MS = 5000;

/**
 * Shows the pipeline each of a sink's views as one more keyed table, and hides the tables that are only followed. So a
 * view is copied, swept, verified and waited for by the same code as any table.
 */
export class ViewReader implements Reader {
  readonly lanes: readonly string[];
  readonly database: Database | undefined;
  readonly #reader: Reader;
  readonly #wanted: ViewFeeds;
  readonly #session: Session;
  readonly #fail: (error: unknown) => void;
  readonly #hidden = new WeakSet<Table>();
  readonly #followers: Follower[] = [];

  constructor(reader: Reader, wanted: ViewFeeds, session: Session, fail: (error: unknown) => void) {
    this.lanes = reader.lanes;
    this.database = reader.database && this.#withViews(reader.database);
    this.#reader = reader;
    this.#wanted = wanted;
    this.#session = session;
    this.#fail = fail;
  }

  async *stream(from: Resume): AsyncGenerator<Batch> {
    const views = from.tables.filter(isView);
    const tables = from.tables.filter((layout) => !isView(layout));
    await this.#open(views);
    const isRead = ({ table }: Layout): boolean => this.#followers.some(({ view }) => isSame(view.table, table));
    const unwanted = [...views.filter((view) => !isRead(view)), ...tables.filter(({ table }) => this.#hides(table))];
    const layouts = [...views.flatMap(({ memo }) => memo.followed), ...tables];
    const known = new Map(layouts.map((layout) => [qualifiedName(layout.table), layout]));

    let { positions } = from;
    let gone: TableNews[] | undefined = unwanted.map(({ table }) => ({ table, gone: true }));
    for await (const batch of this.#reader.stream({ ...from, tables: [...known.values()] })) {
      let news = this.#newsOf(batch, tables);
      // The views must be prepared before any of their rows are read. Later news leaves their layouts as they are.
      if (gone) {
        news = [...gone, ...news];
        gone = undefined;
        if (batch.changes.length > 0) yield partOf(positions, { news: news.splice(0) });
      }
      yield* this.#translate({ ...batch, news }, positions);
      positions = batch.positions;
    }
  }

  acknowledge(positions: Positions): void {
    this.#reader.acknowledge(positions);
  }

  release(undo: boolean): Promise<void> {
    return this.#reader.release(undo);
  }

  async #open(saved: readonly SavedView[]): Promise<void> {
    const { feeds } = this.#wanted;
    // After a gap, the stream is asked for a second time.
    if (this.#followers.length === feeds.length) return;
    const { options, signal } = this.#session;
    const views = options.source.views?.();
    if (!views) throw new TailraceError('config', 'An index that is fed by a view needs the database as its source.');
    signal.addEventListener('abort', () => views.close());
    for (const feed of feeds) {
      const view = await View.open(views, feed);
      if (!view)
        throw missing(
          feed,
          saved.some(({ table }) => this.#session.options.sink.views!.names(feed.view, table)),
        );
      const last = saved.find(({ table }) => isSame(table, view.table));
      this.#followers.push(new Follower(this.#session, view, feed, last));
    }
    this.#watch().catch(this.#fail);
  }

  /** The log says nothing of views. */
  async #watch(): Promise<never> {
    for (;;) {
      await sleep(WATCH_INTERVAL_MS, undefined, { signal: this.#session.signal });
      for (const { view } of this.#followers) await view.check();
    }
  }

  #hides(table: Table): boolean {
    return this.#followers.some((follower) => follower.follows(table)) && !this.#wanted.takes(table);
  }

  #newsOf(batch: Batch, saved: readonly Layout[]): TableNews[] {
    const isKnown = (table: Table): boolean =>
      this.#session.tables.has(qualifiedName(table)) || saved.some((layout) => isSame(layout.table, table));
    for (const { table, gone } of batch.news)
      if (this.#hides(table) || (gone && !isKnown(table))) this.#hidden.add(table);
    return [
      ...batch.news.filter(({ table }) => !this.#hidden.has(table)),
      ...this.#followers.flatMap((follower) => follower.newsOf(batch) ?? []),
    ];
  }

  /** The batch's position goes with the last of its rows, so that a crash in between reads them all again. */
  async *#translate(batch: Batch, before: Positions): AsyncGenerator<Batch> {
    if (this.#followers.length === 0) return yield batch;
    let last: Batch['changes'] = [];
    for (const follower of this.#followers) {
      if (batch.marker) await follower.view.check();
      for await (const changes of follower.reread(batch.changes)) {
        if (last.length > 0) yield partOf(before, { changes: last });
        last = changes;
      }
    }
    yield { ...batch, changes: [...batch.changes.filter(({ table }) => !this.#hidden.has(table)), ...last] };
  }

  #withViews(database: Database): Database {
    const followerOf = (table: Table): Follower | undefined => this.#followers.find(({ view }) => view.table === table);
    return {
      head: () => database.head(),
      awaitVisible: (changes) => database.awaitVisible(changes),
      snapshot: (table) => database.snapshot(table),
      lookUp: (table, keys, bytes) =>
        followerOf(table)?.view.lookUp(keys, bytes) ?? database.lookUp(table, keys, bytes),
      async readChunk(table, cursor, bytes) {
        const follower = followerOf(table);
        if (!follower) return database.readChunk(table, cursor, bytes);
        // A table's first read waits for those who wrote to it before it was captured, and so must the view's.
        const unread = cursor === undefined ? follower.followed.filter(({ key }) => key.length > 0) : [];
        for (const followed of unread) await database.readChunk(followed, undefined, 1);
        return follower.view.readChunk(cursor, bytes);
      },
    };
  }
}

function partOf(positions: Positions, content: Partial<Batch>): Batch {
  return { news: [], changes: [], positions, midTransaction: true, marker: false, ...content };
}

function isView(layout: Layout): layout is SavedView {
  return (layout.memo as Partial<SavedView['memo']> | undefined)?.recipe !== undefined;
}

function isSame(table: Table, other: Table): boolean {
  return qualifiedName(table) === qualifiedName(other);
}

/** A migration drops a view before it makes the next, so one that we have read before is waited for. */
function missing({ view }: ViewFeed, wasThere: boolean): TailraceError {
  return new TailraceError(wasThere ? 'unavailable' : 'config', `There is no view ${view}.`, {
    remedy: 'Create it, or correct its name in "indexes". A materialized view will not do.',
  });
}
