import { createHash } from 'node:crypto';
import { TailraceError } from '../../change/error.ts';
import { keyNames } from '../../change/table.ts';
import { pathOf, type Cluster } from './cluster.ts';
import type { Documents } from './document.ts';
import { nextAliasOf } from './index-name.ts';
import { EMBEDDED, fieldsOf, fits, type Provenance } from './mapping.ts';
import type { IndexOptions } from './options.ts';

interface Limited {
  readonly ignore_above?: number | string;
}

/** A physical index, as the server describes it. */
export interface Index {
  readonly name: string;
  readonly aliases: Readonly<Record<string, object>>;
  readonly mappings: {
    readonly dynamic?: unknown;
    readonly properties?: Record<string, Limited & { type?: string; index?: boolean; fields?: { keyword?: Limited } }>;
    readonly _meta?: { readonly tailrace?: Provenance };
  };
  readonly settings: {
    readonly index: { readonly uuid: string; readonly mapping?: Limited } & Record<string, unknown>;
  };
}

/** Settings that belong to one physical index, and that a new one cannot be given. */
const OWN_SETTINGS =
  /^(uuid|version|creation_date|provided_name|routing|blocks|history|resize|verified_.*|replication)$/;
/** What a claim writes through. */
const WRITE_ALIAS = /^tailrace\..+@\d+@/;
const DEFAULT_FIELD_LIMIT = 1000;

/** The name that searches use, the index behind it, and during a rebuild the index that will take its place. */
export class SearchIndex {
  readonly name: string;
  live!: Index;
  next: Index | undefined;
  readonly #cluster: Cluster;
  readonly #options: Partial<IndexOptions>;
  readonly #nextAlias: string;
  readonly #design: string;

  constructor(cluster: Cluster, name: string, options: Partial<IndexOptions>) {
    this.name = name;
    this.#cluster = cluster;
    this.#options = options;
    this.#nextAlias = nextAliasOf(name);
    this.#design = createHash('sha256')
      .update(JSON.stringify([options.mappings, options.settings]))
      .digest('hex');
  }

  /** Finds or makes the index. Starts a rebuild if asked to, or if an index of ours no longer fits. */
  async open(documents: Documents, rebuild: boolean): Promise<void> {
    const [live, next] = await Promise.all([this.#find(this.name), this.#find(this.#nextAlias)]);
    if (live) this.#refuseSlice(live);
    this.live = live ?? (await this.#create(this.name, documents));
    this.next = next;
    const provenance = (next ?? this.live).mappings._meta?.tailrace;
    const isOutgrown = provenance && (provenance.design !== this.#design || !fits(provenance, documents));
    if (rebuild || isOutgrown) {
      if (next) await this.#cluster.call('DELETE', pathOf(next.name));
      this.next = await this.#create(this.#nextAlias, documents, this.live);
    }
    if (this.next) this.next = await this.#addFields(this.next, documents);
    else this.live = await this.#addFields(this.live, documents);
  }

  /** Ends a rebuild in one step, so that no search finds the name empty. */
  async swap(): Promise<void> {
    if (!this.next) return;
    const index = this.next.name;
    // The user may have added aliases since we last looked.
    const old = (await this.#find(this.live.name)) ?? this.live;
    const aliases = Object.entries({ [this.name]: {}, ...old.aliases }).filter(([alias]) => !WRITE_ALIAS.test(alias));
    const actions = [
      { remove_index: { index: old.name } },
      { remove: { index, alias: this.#nextAlias } },
      ...aliases.map(([alias, definition]) => ({ add: { ...definition, index, alias } })),
    ];
    await this.#cluster.call('POST', '/_aliases', { json: { actions } });
    this.live = this.next;
    this.next = undefined;
  }

  /** Sweeps and rebuilds take the whole index for ours, and would delete what lies outside the alias. */
  #refuseSlice({ name, aliases }: Index): void {
    const alias = aliases[this.name] ?? {};
    if (!('filter' in alias || 'index_routing' in alias)) return;
    throw new TailraceError(
      'setup',
      `The alias ${this.name} filters or routes, so ${name} may hold others' documents.`,
      {
        remedy: `Give the table an index of its own. If ${name} is one, put that name under "indexes".`,
      },
    );
  }

  async #find(name: string): Promise<Index | undefined> {
    type Found = Record<string, Omit<Index, 'name'>>;
    const found = await this.#cluster.attempt<Found>(['index_not_found_exception'], 'GET', pathOf(name));
    const indexes = Object.entries(found ?? {}).map(([physical, index]) => ({ ...index, name: physical }));
    if (indexes.length <= 1) return indexes[0];
    throw new TailraceError('setup', `The alias ${name} leads to ${indexes.length} indexes.`, {
      remedy: 'Point it at one, or give the table another name under "indexes".',
    });
  }

  async #create(alias: string, documents: Documents, replaced?: Index): Promise<Index> {
    const json = { ...this.#definition(documents, replaced), aliases: { [alias]: {} } };
    const first = Number(/-(\d{1,9})$/.exec(replaced?.name ?? '')?.[1] ?? 0) + 1;
    for (let generation = first; ; generation++) {
      const path = pathOf(`${this.name}-${generation}`);
      await this.#cluster.attempt(['resource_already_exists_exception'], 'PUT', path, { json });
      // The name may be taken by the owner of another lane, which is as good, or by a stranger.
      const index = await this.#find(alias);
      if (index) return index;
    }
  }

  /** Fields are added afterwards, so that those of an index template come first. */
  #definition(documents: Documents, replaced: Index | undefined): object {
    const { mappings, settings } = this.#options;
    if (replaced && !replaced.mappings._meta?.tailrace && !mappings) {
      const kept = Object.entries(replaced.settings.index).filter(([name]) => !OWN_SETTINGS.test(name));
      return { mappings: replaced.mappings, settings: settings ?? Object.fromEntries(kept) };
    }
    const tailrace: Provenance = { format: 1, design: this.#design, key: keyNames(documents.table), fields: {} };
    const fieldCount = 2 * documents.table.columns.length;
    const limit = fieldCount > DEFAULT_FIELD_LIMIT / 2 && {
      'mapping.total_fields.limit': fieldCount + DEFAULT_FIELD_LIMIT,
    };
    return { mappings: { ...mappings, _meta: { tailrace } }, settings: settings ?? { ...limit } };
  }

  /** Gives the index as it is afterwards. */
  async #addFields(index: Index, documents: Documents): Promise<Index> {
    const { name, mappings } = index;
    const provenance = mappings._meta?.tailrace;
    if (!provenance) return index;
    const known = { ...mappings.properties, ...provenance.fields };
    const added = fieldsOf(documents).filter(([field]) => !Object.hasOwn(known, field));
    if (added.length === 0) return index;
    const fields = { ...provenance.fields, ...Object.fromEntries(added.map(([field, { type }]) => [field, type])) };
    await this.#cluster.call('PUT', `${pathOf(name)}/_mapping`, {
      json: {
        properties: Object.fromEntries(added.filter(([, { type }]) => type !== EMBEDDED)),
        _meta: { ...mappings._meta, tailrace: { ...provenance, fields } },
      },
    });
    return (await this.#find(name)) ?? index;
  }
}
