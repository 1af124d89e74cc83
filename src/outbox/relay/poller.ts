import { sql, type Statement } from '../sql/statement.ts';
import { Conveyor } from './conveyor.ts';
import { Horizon } from './horizon.ts';
import type { OutboxTable } from './outbox-table.ts';
import type { Plan } from './plan.ts';

/** Looking for the horizon reads the server's lock table, so it waits until it would pay. */
const ROWS_BETWEEN_LOOKS = 1000;
const MS_BETWEEN_CHECKS = 10_000;

/** Moves the pending rows of some shards onto a conveyor. It keeps no cursor that a late commit could fall behind. */
export class Poller {
  readonly #table: OutboxTable;
  readonly #conveyor: Conveyor;
  readonly #batchSize: number;
  readonly #scope: Statement;
  #horizon: Horizon;
  /** Every row of ours up to here has been put on the conveyor. */
  #floor: bigint | undefined;
  #seen: bigint | undefined;
  #rowsSinceLook = 0;
  #checkedAt = performance.now();

  /** `scope` matches only pending rows. */
  constructor(table: OutboxTable, conveyor: Conveyor, batchSize: number, scope: Statement) {
    this.#table = table;
    this.#conveyor = conveyor;
    this.#batchSize = batchSize;
    this.#scope = scope;
    this.#horizon = new Horizon(table);
  }

  async poll(): Promise<'none' | 'some' | 'more'> {
    const table = this.#table;
    await this.#checkFloor();
    const { settled } = this.#horizon;
    const where =
      this.#floor === undefined ? this.#scope : sql`${this.#scope} AND ${table.placed('>', String(this.#floor))}`;
    const { entries, full } = await table.read(where, this.#batchSize);
    const last = table.order.counts && entries.length > 0 ? BigInt(entries.at(-1)!.place) : undefined;
    if (settled !== undefined) this.#floor = full && last! < settled ? last : settled;
    if (entries.length === 0) return 'none';

    await this.#conveyor.add(entries);
    if (last !== undefined && (this.#seen === undefined || last > this.#seen)) this.#seen = last;
    this.#rowsSinceLook += entries.length;
    // Above the floor, only their removal keeps these rows from being read again.
    if (last === undefined || this.#floor === undefined || this.#floor < last) {
      if (this.#seen !== undefined && this.#rowsSinceLook >= ROWS_BETWEEN_LOOKS) {
        this.#rowsSinceLook = 0;
        await this.#horizon.advance(this.#seen);
      }
      await this.#conveyor.finish();
    }
    return full ? 'more' : 'some';
  }

  /** A row can still appear below the floor if someone restarts the sequence, chooses a number or clears a mark. */
  async #checkFloor(): Promise<void> {
    if (this.#floor === undefined || performance.now() - this.#checkedAt < MS_BETWEEN_CHECKS) return;
    await this.#conveyor.finish();
    if (await this.#table.has(sql`${this.#scope} AND ${this.#table.placed('<=', String(this.#floor))}`)) {
      this.#floor = this.#seen = undefined;
      this.#horizon = new Horizon(this.#table);
    }
    this.#checkedAt = performance.now();
  }
}

/** Sends all the rows that match `scope`, whoever holds their shards. Resolves to whether there were any. */
export async function drainRows(plan: Plan, scope: Statement, signal: AbortSignal): Promise<boolean> {
  const conveyor = new Conveyor(plan, signal);
  const poller = new Poller(plan.table, conveyor, plan.batchSize, scope);
  let found = false;
  try {
    while (!signal.aborted && (await poller.poll()) !== 'none') found = true;
  } finally {
    await conveyor.finish();
  }
  return found;
}
