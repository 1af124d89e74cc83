import { isDeepStrictEqual } from 'node:util';
import { copyTransaction, stateChange, type Change } from '../../change/change.ts';
import type { FlowContext } from '../../change/context.ts';
import { TailraceError } from '../../change/error.ts';
import type { Key } from '../../change/key.ts';
import type { Claim, Records, Target } from '../../change/sink.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { BulkWriter, type Destination } from './bulk-writer.ts';
import { Checkpoint } from './checkpoint.ts';
import { Cluster, pathOf } from './cluster.ts';
import { Documents } from './document.ts';
import { findKeys } from './find-keys.ts';
import { indexOf } from './index-name.ts';
import type { Options } from './options.ts';
import { Ownership } from './ownership.ts';
import { scroll } from './scroll.ts';
import { SearchIndex, type Index } from './search-index.ts';

/** An index and the table that feeds it. */
interface Feed {
  readonly index: SearchIndex;
  readonly documents: Documents;
  /** The one that is to stay comes first. */
  destinations: readonly Destination[];
  /** How many writes to it have ended, and how many of them searches are known to see. */
  written: number;
  refreshed: number;
}

interface Size {
  readonly docs: { readonly count: number };
  readonly store: { readonly size_in_bytes: number };
}

/** On disk, where documents are compressed. */
const PAGE_BYTES = 1 << 20;

export class SearchClaim implements Claim {
  readonly atomic = false;
  readonly #options: Options;
  readonly #context: FlowContext;
  readonly #cluster: Cluster;
  readonly #checkpoint: Checkpoint;
  readonly #ownership: Ownership;
  readonly #writer: BulkWriter;
  /** By the name that searches use. */
  readonly #feeds = new Map<string, Feed>();
  readonly #layouts = new WeakMap<Table, Feed>();
  #checkpointAlias = '';

  constructor(options: Options, context: FlowContext) {
    this.#options = options;
    this.#context = context;
    this.#cluster = new Cluster(options);
    this.#checkpoint = new Checkpoint(this.#cluster, context);
    this.#ownership = new Ownership(this.#cluster, this.#checkpoint.index);
    this.#writer = new BulkWriter(this.#cluster, this.#ownership, options.connections);
  }

  /** A request may be one write or thousands, so the limit is on bytes. */
  get concurrency(): number {
    return this.#writer.isFull ? 1 : Infinity;
  }

  async take(lanes: readonly string[]): Promise<void> {
    await this.#checkpoint.create();
    await this.#ownership.take(lanes);
    this.#checkpointAlias = await this.#ownership.attach(this.#checkpoint.index, 'checkpoint');
  }

  async prepare(table: Table, previous: Table | undefined): Promise<Target> {
    return { ...(await this.#open(table, false)), stale: previous && staleness(previous, table) };
  }

  rebuild(table: Table): Promise<Target> {
    return this.#open(table, true);
  }

  async copied(table: Table): Promise<void> {
    const feed = this.#feedOf(table);
    const { index } = feed;
    if (!index.next) return;
    await this.#cluster.call('POST', `${pathOf(index.next.name)}/_refresh`);
    await this.#ownership.check();
    const replaced = index.live.settings.index.uuid;
    await index.swap();
    feed.destinations = feed.destinations.slice(0, 1);
    await this.#ownership.forget(replaced);
    this.#context.log.info({ index: index.live.name }, `Searches of ${index.name} now use the rebuilt index.`);
  }

  async write(changes: readonly Change[]): Promise<void> {
    const feeds = new Set<Feed>();
    await this.#writer.write(changes, (table) => {
      const feed = this.#feedOf(table);
      feeds.add(feed);
      return feed.destinations;
    });
    for (const { index } of feeds) this.#feeds.get(index.name)!.written++;
  }

  save(records: Records): Promise<void> {
    return this.#checkpoint.writeThrough(this.#checkpointAlias, records);
  }

  /** Also fails if an index has been deleted. */
  async settle(): Promise<void> {
    const unwritten: string[] = [];
    for (const feed of this.#feeds.values()) {
      const { index, destinations, written } = feed;
      if (written === feed.refreshed) {
        unwritten.push(destinations[0]!.alias);
        continue;
      }
      // An outgoing index may be swapped away at any moment, so it goes by its public name.
      const names = [destinations[0]!.alias, ...(index.next ? [index.name] : [])];
      await this.#cluster.call('POST', `${pathOf(names.join())}/_refresh`);
      feed.refreshed = Math.max(feed.refreshed, written);
    }
    if (unwritten.length > 0) await this.#ownership.checkAttached(unwritten);
  }

  async *readBack(table: Table): AsyncIterable<readonly Change[]> {
    const { documents, destinations } = this.#feedOf(table);
    const { alias } = destinations[0]!;
    const { docs, store } = await this.#measure(alias);
    const size = Math.max(1, Math.floor((docs.count * PAGE_BYTES) / (store.size_in_bytes || 1)));
    const transaction = copyTransaction();
    for await (const rows of scroll(this.#cluster, alias, { body: {}, size, readHit: documents.readHit })) {
      yield rows.map((row, ordinal) => stateChange('read', table, row, transaction, ordinal));
    }
  }

  keysWith(table: Table, column: number, values: readonly string[]): Promise<Key[]> {
    const { index, documents } = this.#feedOf(table);
    return findKeys(this.#cluster, index, documents, column, values);
  }

  release(): Promise<void> {
    return this.#cluster.close();
  }

  async #open(table: Table, rebuild: boolean): Promise<Target> {
    const [name, options] = indexOf(table, this.#options, this.#context);
    const rival = this.#feeds.get(name)?.documents.table;
    if (rival && qualifiedName(rival) !== qualifiedName(table)) {
      throw new TailraceError(
        'config',
        `${qualifiedName(rival)} and ${qualifiedName(table)} would share the index ${name}.`,
        {
          remedy: 'Leave one of them out, or feed its index from a view of another name.',
        },
      );
    }
    await this.#ownership.check();
    const documents = new Documents(table, options.embed_json ?? []);
    const index = new SearchIndex(this.#cluster, name, options);
    await index.open(documents, rebuild);
    const destinations = [await this.#attach(index.next ?? index.live, documents, false)];
    if (index.next) destinations.push(await this.#attach(index.live, documents, true));
    // An earlier owner may have left writes that searches do not see yet.
    const feed = { index, documents, destinations, written: 1, refreshed: 0 };
    this.#feeds.set(name, feed);
    this.#layouts.set(table, feed);
    const { alias, uuid } = destinations[0]!;
    return { identity: uuid, empty: (await this.#measure(alias)).docs.count === 0, truncates: false };
  }

  async #attach({ name, settings }: Index, documents: Documents, outgoing: boolean): Promise<Destination> {
    const { uuid } = settings.index;
    const alias = await this.#ownership.attach(name, uuid);
    await this.#ownership.outrank(name, uuid);
    return { alias, uuid, documents, outgoing };
  }

  /** Unlike a search, this does not make an idle index start refreshing itself every second. */
  async #measure(alias: string): Promise<Size> {
    const path = pathOf(alias);
    await this.#cluster.call('POST', `${path}/_refresh`);
    return (await this.#cluster.call<{ _all: { primaries: Size } }>('GET', `${path}/_stats/docs,store`))._all.primaries;
  }

  #feedOf(table: Table): Feed {
    return this.#layouts.get(table) ?? this.#feeds.get(indexOf(table, this.#options, this.#context)[0])!;
  }
}

/** A document holds its fields by name, so it outlives neither a rename nor a drop. */
function staleness(previous: Table, table: Table): string | undefined {
  const lost = previous.columns.find(
    (old) => !table.columns.some(({ id, name }) => id === old.id && name === old.name),
  );
  if (lost) return `column ${lost.name} was renamed or dropped`;
  const keyIds = ({ key, columns }: Table): string[] => key.map((at) => columns[at]!.id);
  if (!isDeepStrictEqual(keyIds(previous), keyIds(table))) return 'its key changed';
  const retyped = previous.columns.find((old) =>
    table.columns.some(({ id, type }) => id === old.id && type.kind !== old.type.kind),
  );
  return retyped && `column ${retyped.name} changed its type`;
}
