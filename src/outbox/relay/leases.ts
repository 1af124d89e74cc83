import { randomInt, randomUUID } from 'node:crypto';
import { pause } from '../background.ts';
import { join, sql, type Statement } from '../sql/statement.ts';
import type { Store } from '../sql/store.ts';
import { SHARDS } from './outbox-table.ts';

export const RENEW_MS = 2000;
const LEASE_MS = 5000;
const LOG = 'log ';

type Lease = Record<'shard' | 'owner' | 'live', string>;

/**
 * Shares a table's shards among its relays, in rows and single statements, so that it works behind a pooler. Leases only
 * spare repeats: a relay sends each key from its oldest pending row, so first deliveries are in order whoever else sends.
 */
export class Leases {
  /** In ascending order. */
  shards: readonly number[] = [];
  readonly #store: Store;
  readonly #outbox: string;
  readonly #table: Statement;
  readonly #owner: string;
  /** A relay shows that it is alive, even with no shards, by holding a negative one of its own. */
  readonly #seat = -randomInt(1, 2 ** 31);

  constructor(store: Store, outbox: string, mode: 'poll' | 'log') {
    this.#store = store;
    this.#outbox = outbox;
    this.#table = sql`${store.schema}.leases`;
    this.#owner = `${mode} ${randomUUID()}`;
  }

  /** Renews them, and then does `also`, until the signal aborts. */
  async keep(signal: AbortSignal, also?: () => Promise<unknown>): Promise<void> {
    for (await pause(RENEW_MS, signal); !signal.aborted; await pause(RENEW_MS, signal)) {
      await this.#update(sql`expires_at = ${this.#store.dialect.now(LEASE_MS)}`, this.#mine());
      await also?.();
    }
  }

  /**
   * Takes or gives up shards until we have our share, which beside a log relay is none. `finish` ends the work on those
   * we have. Resolves to whether they changed.
   */
  async balance(finish: () => Promise<void>): Promise<boolean> {
    const { dialect, run } = this.#store;
    let leases = await this.#read();
    if (!leases.some(({ shard }) => Number(shard) === this.#seat) || leases.length <= SHARDS)
      leases = await this.#join();

    const relays = leases.filter(({ shard, live }) => Number(shard) < 0 && live).map(({ owner }) => owner);
    const logs = relays.filter((owner) => owner.startsWith(LOG));
    const sharers = Math.max(1, relays.length);
    const share = this.#owner.startsWith(LOG) ? SHARDS : logs.length > 0 ? 0 : Math.ceil(SHARDS / sharers);
    let mine = this.#shardsIn(leases);
    if (mine.length > share) {
      await finish();
      await this.#give(mine.slice(share));
      mine = mine.slice(0, share);
    } else if (
      mine.length < share &&
      (logs.includes(this.#owner) || leases.some(({ shard, live }) => Number(shard) >= 0 && !live))
    ) {
      const free = logs.includes(this.#owner) ? sql`true` : sql`expires_at <= ${dialect.now()}`;
      await dialect.changeSome(run, {
        table: this.#table,
        key: sql`outbox, shard`,
        where: sql`outbox = ${this.#outbox} AND shard >= 0 AND owner <> ${this.#owner} AND ${free}`,
        limit: share - mine.length,
        assignment: sql`owner = ${this.#owner}, expires_at = ${dialect.now(LEASE_MS)}`,
      });
      mine = this.#shardsIn(await this.#read());
    }
    if (mine.join() === this.shards.join()) return false;
    await finish();
    this.shards = mine;
    return true;
  }

  /** How many are alive, or were in the last `withinMs`. */
  async relays(withinMs = 0): Promise<number> {
    return (await this.#read(withinMs)).filter(({ shard, live }) => Number(shard) < 0 && live).length;
  }

  /** Lets the others take over at once. If that fails, the leases run out by themselves. */
  async leave(): Promise<void> {
    this.shards = [];
    await this.#update(sql`owner = '', expires_at = ${this.#store.dialect.now(-1)}`, this.#mine()).catch(() => {});
  }

  #mine(): Statement {
    return sql`owner = ${this.#owner}`;
  }

  #give(shards: readonly number[]): Promise<void> {
    const assignment = sql`owner = '', expires_at = ${this.#store.dialect.now(-1)}`;
    return this.#update(assignment, sql`${this.#mine()} AND shard IN (${join(shards)})`);
  }

  async #update(assignment: Statement, where: Statement): Promise<void> {
    await this.#store.run(sql`UPDATE ${this.#table} SET ${assignment} WHERE outbox = ${this.#outbox} AND ${where}`);
  }

  #shardsIn(leases: readonly Lease[]): number[] {
    return leases
      .filter(({ owner }) => owner === this.#owner)
      .map(({ shard }) => Number(shard))
      .filter((shard) => shard >= 0);
  }

  #read(withinMs = 0): Promise<Lease[]> {
    const { dialect, run } = this.#store;
    return run<Lease>(sql`
      SELECT ${dialect.text(sql`shard`)} AS shard, owner, CASE WHEN expires_at > ${dialect.now(-withinMs)} THEN 'yes' ELSE '' END AS live
      FROM ${this.#table} lease WHERE outbox = ${this.#outbox} ORDER BY lease.shard`);
  }

  async #join(): Promise<Lease[]> {
    const { dialect, run } = this.#store;
    const insert = (rows: readonly Statement[]): Promise<boolean> =>
      dialect.insertNew(run, sql`INSERT INTO ${this.#table} (outbox, shard, owner, expires_at) VALUES ${join(rows)}`);
    await run(
      sql`DELETE FROM ${this.#table} WHERE outbox = ${this.#outbox} AND shard < 0 AND expires_at < ${dialect.now()}`,
    );
    await insert([sql`(${this.#outbox}, ${this.#seat}, ${this.#owner}, ${dialect.now(LEASE_MS)})`]);
    await insert(
      Array.from({ length: SHARDS }, (_, shard) => sql`(${this.#outbox}, ${shard}, '', ${dialect.now(-1)})`),
    );
    return this.#read();
  }
}
