import type { Selection } from '../../change/selection.ts';
import type { Resume, Staleness, TableNews } from '../../change/source.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import type { CatalogWatch } from './catalog-watch.ts';
import { inherit, tableOf, withhold, withStorageOf, type Definition } from './definition.ts';
import { guessDefinition, matchDefinition, withLeaf } from './matching.ts';
import type { Lsn } from './position.ts';
import type { Relation } from './relation.ts';
import { stalenessOf } from './staleness.ts';

interface Layout {
  readonly definition: Definition;
  readonly table: Table;
  /** The catalog's definition that this one came from, if it did. */
  readonly origin?: Definition | undefined;
}

/** The tables as they were at the stream's position, which may be long before what the catalog says now. */
export class Layouts {
  readonly #watch: CatalogWatch;
  readonly #selection: Selection;
  readonly #byName = new Map<string, Layout>();
  /** The last definition under any name, so that renaming a table does not expose its excluded columns. */
  readonly #byOid = new Map<number, Definition>();
  #news: TableNews[] = [];
  #adopted: CatalogWatch['live'] | undefined;

  constructor(watch: CatalogWatch, selection: Selection, saved: Resume['tables']) {
    this.#watch = watch;
    this.#selection = selection;
    const live = new Map([...watch.live.definitions.values()].map((definition) => [definition.oid, definition]));
    for (const { table, memo } of saved) {
      const definition = memo as Definition;
      if (selection.includes(table))
        this.#set(withhold(definition, table, live.get(definition.oid), selection), undefined);
      else this.#news.push({ table, gone: true });
    }
    for (const [name, definition] of watch.live.definitions) if (!this.#byName.has(name)) this.#adopt(definition);
  }

  /** Whether all that the catalog has shown has been turned into news. */
  get current(): boolean {
    return this.#adopted === this.#watch.live;
  }

  get hasNews(): boolean {
    return this.#news.length > 0;
  }

  takeNews(): TableNews[] {
    return this.#news.splice(0);
  }

  /** The table's definition now, and whether the stream has caught up with that. */
  liveDefinition(table: Table): { definition: Definition | undefined; outdated: boolean } {
    const layout = this.#byName.get(qualifiedName(table));
    const live = this.#watch.live.definitions.get(qualifiedName(table));
    if (!layout || live?.oid !== layout.definition.oid) return { definition: undefined, outdated: true };
    const outdated = layout.table !== table || layout.origin !== live;
    return { definition: outdated ? live : layout.definition, outdated };
  }

  isDue(lsn: Lsn): boolean {
    return !this.current && lsn >= this.#watch.live.lsn;
  }

  /** Takes over the catalog's view, once the stream has passed the moment it was read. */
  adoptLive(): void {
    this.#adopted = this.#watch.live;
    for (const definition of this.#adopted.definitions.values()) this.#adopt(definition);
    for (const [name, { table }] of this.#byName) {
      if (this.#adopted.definitions.has(name)) continue;
      this.#byName.delete(name);
      this.#news.push({ table, gone: true });
    }
    this.#byOid.clear();
    for (const { definition } of this.#byName.values()) this.#byOid.set(definition.oid, definition);
  }

  /** The table whose rows these are; `null` if it is not captured; `undefined` if `learn` must decide. */
  known(relation: Relation): Table | null | undefined {
    const layout = this.#byName.get(qualifiedName(relation));
    if (!layout) return this.#selection.includes(relation) || this.#renamed(relation) ? undefined : null;
    const { definition, table } = layout;
    const narrowed = relation.hasNarrowLeaf && table.oldRow === 'whole' && table.key.length > 0;
    const fits = matchDefinition(relation, withLeaf(relation, definition, undefined)) === definition;
    if (fits) delete relation.leaf;
    return fits && !narrowed ? table : undefined;
  }

  /** Moves a table's layout on to the one that the log shows. The DDL behind it must be visible. */
  async learn(relation: Relation): Promise<Table | null> {
    const name = qualifiedName(relation);
    await this.#watch.refresh();
    this.#adopted = undefined;
    const renamed = this.#renamed(relation);
    if (renamed)
      this.#set(renamed.definition, { reason: 'it was written to under another name', remedy: 'copy', missed: true });

    const live = this.#watch.live.definitions.get(name);
    const old = this.#byName.get(name)?.definition;
    const candidates = [old, live].filter((definition) => definition?.oid === relation.oid) as Definition[];
    if (candidates.length === 0) return null;
    const matched = candidates.map((candidate) => matchDefinition(relation, candidate)).find(Boolean);
    const layout = matched ?? (await guessDefinition(relation, candidates, this.#selection, this.#watch.query));
    const definition = withLeaf(relation, layout, live);
    const narrowed = relation.hasNarrowLeaf && definition.partitioned;
    relation.hasNarrowLeaf = false;
    delete relation.leaf;
    this.#adopt(
      narrowed ? { ...definition, hasNarrowLeaf: true } : definition,
      matched
        ? undefined
        : { reason: 'it had a layout that the catalog no longer shows', remedy: 'copy', missed: true },
    );
    return this.#byName.get(name)!.table;
  }

  #renamed(relation: Relation): Layout | undefined {
    for (const [name, layout] of this.#byName) {
      if (layout.definition.oid === relation.oid && name !== qualifiedName(relation)) return layout;
    }
    return undefined;
  }

  #adopt(origin: Definition, stale?: Staleness): void {
    const name = qualifiedName(origin);
    const old = this.#byName.get(name);
    const definition = inherit(origin, this.#byOid.get(origin.oid) ?? origin, this.#selection);
    if (!old) return this.#set(definition, undefined, origin);
    if (!stale && JSON.stringify(definition) === JSON.stringify(old.definition)) {
      this.#byName.set(name, { ...old, origin });
      return;
    }
    stale ??= stalenessOf(old.definition, definition, this.#selection, this.#watch.cameEmpty);
    const isLive = origin === this.#watch.live.definitions.get(name);
    this.#set(isLive ? definition : withStorageOf(old.definition, definition), stale, origin);
  }

  #set(definition: Definition, stale: Staleness | undefined, origin?: Definition): void {
    const table = tableOf(definition, this.#selection);
    this.#byName.set(qualifiedName(table), { definition, table, origin });
    this.#byOid.set(definition.oid, definition);
    this.#news.push({ table, memo: definition, ...(stale && { stale }) });
  }
}
