import { qualifiedName } from '../../change/table.ts';
import { TailraceError } from '../../change/error.ts';
import { limit } from '../../change/limit.ts';
import type { Query } from '../../clients/postgres-session.ts';
import type { Capture } from './capture.ts';
import { CATALOG_VERSION } from './catalog.ts';
import type { Definition, Leaf } from './definition.ts';
import { writeMarker } from './markers.ts';
import { readServer, serverFaults } from './preflight.ts';

interface Live {
  readonly definitions: ReadonlyMap<string, Definition>;
  readonly publicationOid: string;
  /** A table is missing for no other reason than a lock. */
  readonly awaitsLock: boolean;
  /** Once the stream is here, it has passed all the DDL that these definitions show. */
  readonly lsn: bigint;
}

const identityOf = ({ oid, storage, attachment }: Leaf): string => `${oid} ${storage} ${attachment}`;

/** The captured tables as the catalog has them now. DDL is not in the log, so it has to be looked for. */
export class CatalogWatch {
  readonly query: Query;
  readonly #capture: Capture;
  readonly #cameEmpty = new Set<string>();
  readonly #inTurn = limit(1);
  #live: Live | undefined;
  #version = '';

  constructor(query: Query, capture: Capture) {
    this.query = query;
    this.#capture = capture;
  }

  /** A new object after each change, in which unchanged definitions stay the same objects. */
  get live(): Live {
    return this.#live!;
  }

  /** Whether a partition was seen empty after it was attached, so that all its rows are in the log. */
  readonly cameEmpty = (leaf: Leaf): boolean => this.#cameEmpty.has(identityOf(leaf));

  /** Resolves once `live` shows all DDL that was visible at the call. */
  refresh(): Promise<void> {
    return this.#inTurn(() => this.#refresh());
  }

  async #refresh(): Promise<void> {
    const [row] = await this.query<{ version: string }>(
      `SELECT ${CATALOG_VERSION} || current_setting('synchronous_standby_names') AS version`,
    );
    if (row!.version === this.#version && !(await this.#capture.hasUnlocked())) return;
    const server = await readServer(this.query);
    for (const fault of serverFaults(server)) throw fault;
    const { publicationOid, definitions } = await this.#capture.update(server);
    if (this.#live && publicationOid !== this.#live.publicationOid) {
      throw new TailraceError('unavailable', `Publication ${this.#capture.publication} was replaced.`);
    }

    const unchanged = definitions.map((definition) => {
      const old = this.#live?.definitions.get(qualifiedName(definition));
      return JSON.stringify({ ...old, horizon: undefined }) === JSON.stringify(definition) ? old : undefined;
    });
    const awaitsLock = this.#capture.locked.size > 0;
    const isSame = unchanged.length === this.#live?.definitions.size && awaitsLock === this.#live.awaitsLock;
    if (!isSame || unchanged.includes(undefined)) {
      await this.#noteEmptyPartitions(definitions.filter((_, index) => !unchanged[index]));
      const { lsn, xid } = await writeMarker(this.query, 'head');
      const all = definitions.map((definition, index) => unchanged[index] ?? { ...definition, horizon: xid });
      this.#live = {
        definitions: new Map(all.map((one) => [qualifiedName(one), one])),
        publicationOid,
        awaitsLock,
        lsn: BigInt(lsn),
      };
      // The stream may have passed the first marker before it could know why, so a second one wakes it.
      await writeMarker(this.query, 'head');
    }
    this.#version = row!.version;
  }

  async #noteEmptyPartitions(changed: readonly Definition[]): Promise<void> {
    const attached = changed.flatMap((definition) => {
      const old = this.#live?.definitions.get(qualifiedName(definition));
      const known = new Set(old?.leaves.map((leaf) => leaf.oid));
      return old?.oid === definition.oid ? definition.leaves.filter((leaf) => !known.has(leaf.oid)) : [];
    });
    for (const leaf of attached) {
      const empty = await this.query('SELECT WHERE pg_relation_size($1::oid) = 0', [leaf.oid]);
      if (empty.length > 0) this.#cameEmpty.add(identityOf(leaf));
    }
  }
}
