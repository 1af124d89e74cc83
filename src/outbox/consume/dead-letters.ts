import { TailraceError } from '../../change/error.ts';
import type { Message } from '../message.ts';
import { join, raw, sql, type Statement } from '../sql/statement.ts';
import type { Store } from '../sql/store.ts';
import { messageColumns, messageOfRow } from './hold.ts';

/** An event that failed. Later events of its key wait behind it. */
export interface DeadLetter {
  /** Names it for `retry` and `discard`. */
  readonly number: number;
  readonly consumer: string;
  /** `parked` has used up its attempts. */
  readonly status: 'retrying' | 'parked';
  readonly attempts: number;
  readonly error: string;
  /** How many later events of its key wait for it. */
  readonly holding: number;
  readonly since: Date;
  readonly event: Message;
}

/** Chooses dead letters: those that fit all that is given. */
export interface Selection {
  /** Their numbers, or their events' ids. */
  readonly ids?: readonly (number | string)[] | undefined;
  readonly consumer?: string | undefined;
}

/** The events that handlers, or the broker, would not take. A running consumer or relay acts on a change within seconds. */
export class DeadLetters {
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
  }

  /** The oldest first. */
  async list(selection: Selection & { readonly limit?: number | undefined } = {}): Promise<DeadLetter[]> {
    const { dialect, schema, run } = this.#store;
    const text = (value: string): Statement => dialect.text(raw(value));
    const rows = await run(sql`
      SELECT ${text('seq')} AS number, ${text('consumer')} AS name, ${text('attempts')} AS tries, ${text('error')} AS cause,
        ${text('retry_at')} AS due, ${dialect.text(dialect.epochMs(sql`created_at`))} AS since, ${messageColumns(this.#store)},
        (SELECT ${text('count(*)')} FROM ${schema}.dead_letters later
          WHERE later.consumer = letter.consumer AND later.key_hash = letter.key_hash AND later.seq > letter.seq) AS holding
      FROM ${schema}.dead_letters letter WHERE error IS NOT NULL AND ${matching(selection)}
      ORDER BY seq LIMIT ${Math.trunc(selection.limit ?? 100)}`);
    return rows.map((row) => ({
      number: Number(row.number),
      consumer: row.name!,
      status: row.due === null ? 'parked' : 'retrying',
      attempts: Number(row.tries),
      error: row.cause!,
      holding: Number(row.holding),
      since: new Date(Number(row.since)),
      event: messageOfRow(row),
    }));
  }

  /** `held` are the events that wait behind the others. */
  async counts(): Promise<Record<'parked' | 'retrying' | 'held', number>> {
    const { dialect, schema, run } = this.#store;
    const count = (condition: string): Statement => dialect.text(raw(`count(CASE WHEN ${condition} THEN 1 END)`));
    const [row] = await run(sql`
      SELECT ${count('retry_at IS NULL')} AS parked, ${count('retry_at IS NOT NULL AND error IS NOT NULL')} AS retrying,
        ${count('error IS NULL')} AS held
      FROM ${schema}.dead_letters`);
    return { parked: Number(row!.parked), retrying: Number(row!.retrying), held: Number(row!.held) };
  }

  /** Gives them a fresh set of attempts, starting now. Resolves to how many there were. */
  retry(selection: Selection = {}): Promise<number> {
    return this.#change(selection, sql`attempts = 0, retry_at = ${this.#store.dialect.now()}`);
  }

  /**
   * Drops them for good, and so lets the events behind them through. One that is still being retried may yet succeed, and
   * goes only if it is named. Resolves to how many there were.
   */
  async discard(selection: Selection | 'all'): Promise<number> {
    if (selection !== 'all' && !selection?.ids && !selection?.consumer) {
      throw new TailraceError('usage', "Say which dead letters to discard: { ids }, { consumer } or 'all'.");
    }
    return this.#change(selection === 'all' ? {} : selection, undefined);
  }

  async #change(selection: Selection, assignment: Statement | undefined): Promise<number> {
    const { dialect, schema, run } = this.#store;
    const table = sql`${schema}.dead_letters`;
    const failed = raw(assignment || selection.ids ? 'error IS NOT NULL' : 'retry_at IS NULL');
    const rows = await run(
      sql`SELECT ${dialect.text(sql`seq`)} AS number FROM ${table} WHERE ${failed} AND ${matching(selection)}`,
    );
    const numbers = rows.map((row) => row.number!);
    if (numbers.length > 0) await run(dialect.change(table, SEQ, numbers, assignment));
    return numbers.length;
  }
}

const SEQ = { name: 'seq', type: 'bigint', kind: 'integer', primary: true, counts: true } as const;

function matching({ ids, consumer }: Selection): Statement {
  // An event's id may be a number too, so digits always mean the letter's own.
  const named = ids?.map((id) =>
    /^\d{1,15}$/.test(String(id)) ? sql`seq = ${Number(id)}` : sql`event_id = ${String(id)}`,
  );
  return sql`${consumer === undefined ? raw('true') : sql`consumer = ${consumer}`}
    AND (${named ? join([raw('false'), ...named], ' OR ') : raw('true')})`;
}
