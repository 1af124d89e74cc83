import { Versions } from '../../change/version.ts';
import { fencedError } from './bulk-request.ts';
import { pathOf, type Cluster } from './cluster.ts';
import { highestEpoch } from './scroll.ts';

/** The `owners` document of the checkpoint index. */
interface Owners {
  readonly format: 1;
  /** The highest that was handed out. */
  readonly epoch: number;
  /** The lanes of each claim that stands, by its epoch. */
  readonly claims: Readonly<Record<string, readonly string[]>>;
  /** By index UUID: the highest epoch among the versions that it held when we first met it. */
  readonly floors: Readonly<Record<string, number | undefined>>;
}

interface Stored {
  readonly _source: Owners;
  readonly _seq_no: number;
  readonly _primary_term: number;
}

const NO_OWNERS: Owners = { format: 1, epoch: 0, claims: {}, floors: {} };

/**
 * One claim's right to write. It writes only through aliases named for its epoch. A new owner enters itself in `owners`
 * and then removes the aliases of those it displaced; an owner adds an alias and then checks `owners`. So in any order
 * of events, a displaced owner is left with no alias that it will use.
 */
export class Ownership {
  readonly #cluster: Cluster;
  readonly #checkpointIndex: string;
  readonly #aliases = new Set<string>();
  #epoch = 0;
  #versionEpoch = 0;
  #versions = new Versions(0);

  constructor(cluster: Cluster, checkpointIndex: string) {
    this.#cluster = cluster;
    this.#checkpointIndex = checkpointIndex;
  }

  async take(lanes: readonly string[]): Promise<void> {
    // Aliases outlive a checkpoint that was deleted, and their epochs must not be used again.
    const used = (await this.#listAliases()).reduce((highest, { epoch }) => Math.max(highest, epoch), 0);
    const { epoch, claims } = await this.#update((owners) => {
      const next = Math.max(owners.epoch, used) + 1;
      const standing = Object.entries(owners.claims).filter(([, held]) => !held.some((lane) => lanes.includes(lane)));
      return { ...owners, epoch: next, claims: { ...Object.fromEntries(standing), [next]: lanes } };
    });
    this.#epoch = epoch;
    this.#numberFrom(epoch);
    const displaced = (await this.#listAliases()).filter((held) => held.epoch < epoch && !claims[held.epoch]);
    const actions = displaced.map(({ index, alias }) => ({ remove: { index, alias } }));
    if (actions.length > 0) await this.#cluster.call('POST', '/_aliases', { json: { actions } });
  }

  nextVersion(): string {
    return this.#versions.next();
  }

  /** Gives the alias through which this claim writes to `index`. */
  async attach(index: string, label: string): Promise<string> {
    const alias = `${this.#checkpointIndex}@${this.#epoch}@${label}`;
    if (this.#aliases.has(alias)) return alias;
    await this.#cluster.call('POST', '/_aliases', { json: { actions: [{ add: { index, alias, is_hidden: true } }] } });
    await this.check();
    this.#aliases.add(alias);
    return alias;
  }

  /** Throws `fenced` if one of these aliases has gone, with its index or to a newer owner. */
  async checkAttached(aliases: readonly string[]): Promise<void> {
    const present = new Set((await this.#listAliases()).map(({ alias }) => alias));
    if (!aliases.every((alias) => present.has(alias))) throw fencedError();
  }

  /** Makes sure that our versions are above all that `index` holds, whoever wrote them. */
  async outrank(index: string, uuid: string): Promise<void> {
    const known = (await this.check()).floors[uuid];
    if (known !== undefined && known < this.#versionEpoch) return;
    const floor = known ?? (await highestEpoch(this.#cluster, index));
    const mustRise = floor >= this.#versionEpoch;
    const { epoch } = await this.#update((owners) => ({
      ...this.#own(owners),
      epoch: mustRise ? Math.max(owners.epoch, floor) + 1 : owners.epoch,
      floors: { ...owners.floors, [uuid]: floor },
    }));
    if (mustRise) this.#numberFrom(epoch);
  }

  /** Has the next claim look at the index's versions again. */
  async forget(uuid: string): Promise<void> {
    await this.#update((owners) => ({ ...this.#own(owners), floors: { ...owners.floors, [uuid]: undefined } }));
  }

  /** Throws `fenced` unless the claim stands. */
  async check(): Promise<Owners> {
    return this.#own((await this.#read())?._source ?? NO_OWNERS);
  }

  #own(owners: Owners): Owners {
    if (!owners.claims[this.#epoch]) throw fencedError();
    return owners;
  }

  #numberFrom(epoch: number): void {
    this.#versionEpoch = epoch;
    this.#versions = new Versions(epoch);
  }

  #read(): Promise<Stored | undefined> {
    return this.#cluster.attempt<Stored>([404], 'GET', `${pathOf(this.#checkpointIndex)}/_doc/owners`);
  }

  async #update(change: (owners: Owners) => Owners): Promise<Owners> {
    for (;;) {
      const stored = await this.#read();
      const json = change(stored?._source ?? NO_OWNERS);
      const unchanged = stored ? { if_seq_no: stored._seq_no, if_primary_term: stored._primary_term } : undefined;
      const path = `${pathOf(this.#checkpointIndex)}/_doc/owners`;
      if (await this.#cluster.attempt([409], 'PUT', path, { query: unchanged ?? { op_type: 'create' }, json }))
        return json;
    }
  }

  async #listAliases(): Promise<{ index: string; alias: string; epoch: number }[]> {
    type Listing = Record<string, { aliases: Record<string, unknown> }>;
    const path = `/_alias${pathOf(`${this.#checkpointIndex}@*@*`)}`;
    const listing = await this.#cluster.call<Listing>('GET', path, { query: { expand_wildcards: 'all' } });
    return Object.entries(listing).flatMap(([index, { aliases }]) =>
      Object.keys(aliases).map((alias) => ({ index, alias, epoch: Number(alias.split('@')[1]) })),
    );
  }
}
