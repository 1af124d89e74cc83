import { setTimeout as sleep } from 'node:timers/promises';
import { TailraceError } from '../../change/error.ts';
import type { Logger } from '../../change/logger.ts';
import { epochOf, Versions } from '../../change/version.ts';
import { literal } from './client.ts';
import type { WarehouseStore } from './store.ts';

const POLL_MS = 100;
const POLLS_BEFORE_WARNING = 600;

/**
 * One claim's right to write. Behind Kafka several claims share each table, and ClickHouse has no locks, so one that
 * alters a table names it in the owner's row of its first lane. Whoever takes that lane over replaces the row, and so
 * frees the table of an owner that has died.
 */
export class Ownership {
  readonly versions: Versions;
  readonly #store: WarehouseStore;
  readonly #lanes: readonly string[];
  readonly #epoch: number;
  readonly #log: Logger;

  constructor(store: WarehouseStore, lanes: readonly string[], epoch: number, log: Logger) {
    this.versions = new Versions(epoch);
    this.#store = store;
    this.#lanes = lanes;
    this.#epoch = epoch;
    this.#log = log;
    // The first went to the rows that took the lanes.
    this.versions.next();
  }

  /** Throws `fenced` unless the claim stands. Resolves once nobody is altering any of these tables. */
  async check(tables: readonly string[] = []): Promise<void> {
    await this.#awaitHolders(tables, (holders) => holders.length === 0);
  }

  /** Runs `work` while no other claim alters the table, or moves its checkpoint. One call at a time. */
  async altering<Result>(table: string, work: () => Promise<Result>): Promise<Result> {
    const lane = this.#lanes[0]!;
    const hold = (held?: string): Promise<void> => this.#store.putOwner([lane], this.versions.next(), held);
    for (;;) {
      await hold(table);
      // Of those who ask at once, all but the first by name step back.
      const holders = await this.#awaitHolders([table], (all) => all.length === 1 || all[0] !== lane);
      if (holders[0] === lane) break;
      await hold();
      await this.check([table]);
    }
    return work().finally(hold);
  }

  /** The lanes whose owners hold one of the tables, by name, once they pass the test. */
  async #awaitHolders(tables: readonly string[], test: (lanes: string[]) => boolean): Promise<string[]> {
    const lanes = new Set(this.#lanes);
    for (let polls = 1; ; polls++) {
      const owners = await this.#store.owners();
      const own = owners.filter(({ lane }) => lanes.has(lane));
      if (own.length < lanes.size || own.some(({ version }) => epochOf(version) !== this.#epoch))
        throw new TailraceError('fenced', 'A newer owner has taken over the warehouse, or its checkpoint is gone.');
      const holders = owners.filter(({ holds }) => tables.includes(holds)).map(({ lane }) => lane);
      if (test(holders)) return holders;
      if (polls === POLLS_BEFORE_WARNING) this.#warn(holders.at(-1)!);
      await sleep(POLL_MS);
    }
  }

  #warn(lane: string): void {
    const remedy = `DELETE FROM tailrace_checkpoints WHERE kind = 'owner' AND name = ${literal(lane)}`;
    this.#log.warn({}, `Waiting for the owner of ${lane} to alter a table. If that lane is no longer read: ${remedy}`);
  }
}
