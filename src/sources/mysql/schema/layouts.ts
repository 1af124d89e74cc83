import { isDeepStrictEqual } from 'node:util';
import type { FlowContext } from '../../../change/context.ts';
import type { Resume, Staleness, TableNews } from '../../../change/source.ts';
import type { Table, TableName } from '../../../change/table.ts';
import type { Ancestor } from './cascades.ts';
import { tableOf, type Definition } from './definition.ts';
import { Exclusions, hiddenIn, type Moved } from './exclusions.ts';
import { altered, identify, identityOf, stalenessOf, worse, type Memo } from './layout.ts';
import type { Scope } from './scope.ts';
import { alteration, type Alteration } from './statement.ts';
import type { Survey } from './survey.ts';

export interface Layout {
  readonly table: Table;
  readonly memo: Memo;
}

/** The captured tables as they were at the stream's position, and the news of them that is yet to be told. */
export class Layouts {
  readonly scope: Scope;
  /** Rises whenever something that was worked out from the layouts may no longer hold. */
  revision: number = 0;
  /** The tables that DDL has touched, or may have made, by key, each with the revision at which it last did. */
  readonly unsettled: Map<string, number> = new Map();
  readonly #exclusions: Exclusions;
  readonly #dialect: Table['dialect'];
  readonly #known: Map<string, Layout> = new Map();
  readonly #news: Map<string, TableNews> = new Map();

  constructor(scope: Scope, context: FlowContext, dialect: Table['dialect'], moved?: Moved) {
    this.scope = scope;
    this.#exclusions = new Exclusions(context.selection, scope, moved);
    this.#dialect = dialect;
  }

  /** Saved layouts hold where the stream resumes, whatever the catalog says by now. */
  start({ tables: live }: Survey, saved: Resume['tables'], resumes: boolean): void {
    let hidesAny = this.moved !== undefined;
    for (const { table, memo } of saved) {
      const key = this.scope.keyOf(table);
      if (!this.scope.includes(table) || (memo as Memo | undefined)?.v !== 1) {
        this.#news.set(key, { table, gone: true });
        continue;
      }
      const { definition, identities, ancestors, unsettled } = memo as Memo;
      hidesAny ||= hiddenIn(table, memo as Memo).length > 0;
      const mayShowMore = this.#exclusions.withhold(table, memo as Memo);
      const now = this.#tableOf(definition, identities);
      this.#set(key, { table: now, memo: { v: 1, definition, identities, ancestors, unsettled } });
      if (unsettled || mayShowMore || !resumes) this.unsettled.set(key, this.revision);
    }
    for (const { entry, ancestors } of live) {
      if (resumes && this.get(entry)) continue;
      if (resumes && hidesAny) {
        // The log may yet show that it is a known table under a new name, and perhaps with new names for its columns.
        this.unsettled.set(this.scope.keyOf(entry), this.revision);
        continue;
      }
      this.#adopt(entry, ancestors);
      this.unsettled.delete(this.scope.keyOf(entry));
    }
    if (!resumes) this.settle({ tables: [], faults: [] }, this.revision);
  }

  /** To be saved with the position, as the tables that it concerns have no memo. */
  get moved(): Moved | undefined {
    return this.#exclusions.moved;
  }

  get(table: TableName): Layout | undefined {
    return this.#known.get(this.scope.keyOf(table));
  }

  all(): Layout[] {
    return [...this.#known.values()];
  }

  /** The captured tables that this one's changes cascade into. */
  descendants(table: TableName): { table: Table; through: Ancestor }[] {
    const key = this.scope.keyOf(table);
    return this.all().flatMap((layout) => {
      const through = layout.memo.ancestors.find((ancestor) => this.scope.keyOf(ancestor) === key);
      return through ? [{ table: layout.table, through }] : [];
    });
  }

  alter(change: Alteration, gtid: string): void {
    const rewires = change.rewires || change.renamed.length > 0;
    this.#exclusions.alter(change, change.from && this.get(change.from)?.memo);
    // A parent that is made after its child may bring ancestors of its own.
    const descendants = this.descendants(change.table);
    for (const each of [change, ...descendants.map(({ table }) => ({ ...alteration(table), rewires }))]) {
      if (!this.scope.includes(each.table)) continue;
      const key = this.scope.keyOf(each.table);
      const known = this.#known.get(key);
      if (known) this.#set(key, { table: known.table, memo: altered(known.memo, each, gtid) });
      this.unsettled.set(key, ++this.revision);
    }
  }

  /** Takes a table map's word for a layout. The catalog is still to be read for what it leaves out. */
  learn(definition: Definition, gtid: string): Layout {
    const known = this.get(definition);
    const unsettled = { since: gtid, rewired: known?.memo.unsettled?.rewired };
    this.#adopt(definition, known?.memo.ancestors ?? [], unsettled);
    this.unsettled.set(this.scope.keyOf(definition), this.revision);
    return this.get(definition)!;
  }

  /** Takes the catalog's word for the tables that no DDL has touched since `revision`, when it was read. */
  settle({ tables }: Survey, revision: number): void {
    const live = new Map(tables.map((table) => [this.scope.keyOf(table.entry), table]));
    for (const [key, touched] of this.unsettled) {
      if (touched > revision) continue;
      this.unsettled.delete(key);
      const known = this.#known.get(key);
      const now = live.get(key);
      if (now) {
        this.#adopt(now.entry, now.ancestors);
        const isNewlyWired = now.ancestors.length > 0 && !isDeepStrictEqual(now.ancestors, known?.memo.ancestors);
        if (known && (isNewlyWired || known.memo.unsettled?.rewired)) this.doubt(now.entry, 'its foreign keys changed');
      } else if (known) {
        this.#known.delete(key);
        this.#news.set(key, { table: known.table, gone: true });
        this.revision++;
      }
    }
  }

  /** Asks for a repair. */
  doubt(table: TableName, reason: string): void {
    const layout = this.get(table);
    if (layout) this.#tell(this.scope.keyOf(table), layout, { reason, remedy: 'repair' });
  }

  get hasNews(): boolean {
    return this.#news.size > 0;
  }

  takeNews(): TableNews[] {
    const news = [...this.#news.values()];
    this.#news.clear();
    return news;
  }

  #adopt(
    { schema, name, columns, key }: Definition,
    ancestors: readonly Ancestor[],
    unsettled?: Memo['unsettled'],
  ): void {
    const definition = { schema, name, columns, key };
    const known = this.get(definition);
    const { identities: own, unknown } = identify(definition, known?.memo);
    if (known?.memo.unsettled?.stale && known.memo.unsettled.rewired)
      this.#exclusions.checkSwap(definition, known.memo, unknown);
    const identities = this.#exclusions.inherit(definition, own);
    if (!unsettled) this.#exclusions.release(definition);
    const fresh = this.#tableOf(definition, identities);
    const table = known && isDeepStrictEqual(known.table, fresh) ? known.table : fresh;
    const stale =
      known &&
      worse(stalenessOf(known.table, table, unknown, hiddenIn(known.table, known.memo)), known.memo.unsettled?.stale);
    this.#set(
      this.scope.keyOf(definition),
      { table, memo: { v: 1, definition, identities, ancestors, unsettled } },
      stale,
    );
  }

  #tableOf(definition: Definition, identities: Memo['identities']): Table {
    const ids = new Map<string, string>();
    for (const column of definition.columns) {
      const identity = identityOf(identities, column.name)!;
      if (!this.#exclusions.hides(definition, identity)) ids.set(column.name, identity.id);
    }
    return tableOf(definition, this.#dialect, ids);
  }

  #set(key: string, layout: Layout, stale?: Staleness): void {
    this.#known.set(key, layout);
    this.revision++;
    this.#tell(key, layout, stale);
  }

  #tell(key: string, layout: Layout, more: Staleness | undefined): void {
    const stale = worse(this.#news.get(key)?.stale, more);
    this.#news.set(key, { ...layout, ...(stale && { stale }) });
  }
}
