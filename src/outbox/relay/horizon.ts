import { sql } from '../sql/statement.ts';
import type { OutboxTable } from './outbox-table.ts';

/**
 * Finds a number up to which no more rows can appear. A relay may skip what it has sent below that, and so neither walks
 * the dead rows that an old snapshot keeps, nor waits for one batch to be deleted before it reads the next. A transaction
 * that stays open only holds the horizon back; it never holds back an event. Where an INSERT may bring a number that was
 * drawn at any earlier time, there is no such number.
 */
export class Horizon {
  /** Every row up to here is visible to the queries that start from now on, or was rolled back. */
  settled: bigint | undefined;
  readonly #table: OutboxTable;
  #candidate: { readonly place: bigint; readonly writers: readonly string[] } | undefined;

  constructor(table: OutboxTable) {
    this.#table = table;
  }

  /** `seen` is the last place that was read. */
  async advance(seen: bigint): Promise<void> {
    const { store, table, order, pending } = this.#table;
    if (!store.dialect.writers || !order.counts || !order.generated) return;
    // The rows are as of the statement's start, so whoever drew a lower number is among the writers, or has ended.
    const [row] = await store.run(sql`
      SELECT ${store.dialect.writers(table.parts[0]!, order.name)} AS writers,
        (SELECT max(${this.#table.column(order)}) FROM ${table} WHERE ${pending} AND ${this.#table.placed('>', String(seen))})::text AS last`);
    const writers = row!.writers?.split(' ') ?? [];
    if (writers.includes('prepared')) return;
    if (this.#candidate?.writers.some((writer) => writers.includes(writer))) return;
    const place = BigInt(row!.last ?? seen);
    this.settled = writers.length === 0 ? place : (this.#candidate?.place ?? this.settled);
    this.#candidate = { place, writers };
  }
}
