import { explain, hasCode, TailraceError } from '../../change/error.ts';
import { limit } from '../../change/limit.ts';
import type { Logger } from '../../change/logger.ts';
import { backoffAfter } from '../duration.ts';
import { storable, type Message } from '../message.ts';
import { raw, sql, type Run, type Statement } from '../sql/statement.ts';
import type { Store } from '../sql/store.ts';
import { MAX_ERROR_LENGTH, messageColumns, messageOfRow, type Hold } from './hold.ts';

/** How long others keep off a letter between the count of its attempt and the attempt itself. */
const START_GRACE_MS = 1000;
/** Stands as the error while an attempt runs, and so stays if the attempt never ends. */
const UNFINISHED = 'The handler has not returned. If it is not running now, its process ended while it ran.';
const LETTERS_A_ROUND = 100;

/** Thrown by a handler when something that it needs is down. The consumer pauses, and the event loses no attempt. */
export class Outage extends TailraceError {
  constructor(message: string, options: { cause?: unknown } = {}) {
    super('unavailable', message, options);
  }
}

export interface RetryPolicy {
  readonly consumer: string;
  readonly attempts: number;
  readonly backoffMs: number;
  /** Whether a parked event goes on holding back its key. */
  readonly holdsKey: boolean;
  readonly concurrency: number;
  readonly log: Logger;
  /** Hears of an event before it is parked. */
  readonly beforeParking?: ((message: Message, error: string) => Promise<void>) | undefined;
}

export interface Letter {
  readonly message: Message;
  /** Locks it, and resolves to false if it is gone or someone else has it. */
  lock(run: Run): Promise<boolean>;
  remove(run: Run): Promise<unknown>;
}

interface Head {
  readonly number: string;
  readonly hash: string | null;
  readonly cause: string | null;
}

/** Runs the first event of each key's line when it is due. Any number of processes may do so at once. */
export class Retrier {
  readonly #store: Store;
  readonly #policy: RetryPolicy;
  readonly #attempt: (letter: Letter) => Promise<void>;
  readonly #table: Statement;
  /** Puts right the letters whose attempts an outage cut short. */
  readonly #refunds = new Set<Statement>();

  /** `attempt` removes the letter if it succeeds. */
  constructor(store: Store, policy: RetryPolicy, attempt: (letter: Letter) => Promise<void>) {
    this.#store = store;
    this.#policy = policy;
    this.#attempt = attempt;
    this.#table = sql`${store.schema}.dead_letters`;
  }

  /** What becomes of an event that has failed so many times. */
  async sentence(message: Message, keyHash: string | null, attempts: number, error: string): Promise<Hold> {
    const { consumer, log, holdsKey, beforeParking } = this.#policy;
    const fields = { consumer, id: message.id, key: message.key, attempts };
    if (attempts < this.#policy.attempts) {
      log.warn(fields, `A ${message.type} event failed, and will be tried again. ${error}`);
      return { message, keyHash, attempts, error, retryInMs: this.#backoff(attempts) };
    }
    await beforeParking?.(message, error);
    log.error(fields, `A ${message.type} event is parked: see "tailrace dead-letters list". ${error}`);
    return { message, keyHash: holdsKey ? keyHash : null, attempts, error, retryInMs: null };
  }

  /** Resolves to whether it found any. With `early`, no backoff is waited for. */
  async runDue(signal: AbortSignal, early = false): Promise<boolean> {
    for (const refund of this.#refunds) {
      await this.#store.run(refund);
      this.#refunds.delete(refund);
    }
    const due = early ? sql`retry_at IS NOT NULL` : sql`retry_at <= ${this.#store.dialect.now()}`;
    const heads = await this.#select(sql`${due} AND NOT EXISTS (
      SELECT 1 FROM ${this.#table} earlier
      WHERE earlier.consumer = letter.consumer AND earlier.key_hash = letter.key_hash AND earlier.seq < letter.seq)
      ORDER BY seq LIMIT ${LETTERS_A_ROUND}`);

    let found = false;
    const follow = async (first: Head): Promise<void> => {
      let head: Head | undefined = first;
      for (let count = 0; head && count < 10 * LETTERS_A_ROUND && !signal.aborted; count++) {
        if (!(await this.#try(head, due))) return;
        found = true;
        [head] = await this.#select(sql`key_hash = ${first.hash} ORDER BY seq LIMIT 1`);
      }
    };
    // One that may have ended a process runs alone, so that it costs no other event an attempt.
    for (const head of heads) if (head.cause === UNFINISHED) await follow(head);
    const limited = limit(this.#policy.concurrency);
    const others = heads.filter((head) => head.cause !== UNFINISHED);
    for (const result of await Promise.allSettled(others.map((head) => limited(() => follow(head))))) {
      if (result.status === 'rejected') throw result.reason;
    }
    return found;
  }

  #select(condition: Statement): Promise<Head[]> {
    const { dialect, run } = this.#store;
    return run<Head>(sql`
      SELECT ${dialect.text(sql`seq`)} AS number, key_hash AS hash, ${dialect.text(sql`error`)} AS cause
      FROM ${this.#table} letter WHERE consumer = ${this.#policy.consumer} AND ${condition}`);
  }

  /** Resolves to false if the letter was not ours to try. */
  async #try({ number, hash, cause }: Head, due: Statement): Promise<boolean> {
    const store = this.#store;
    const { dialect } = store;
    const where = sql`WHERE seq = ${raw(number)}`;
    const update = (attempts: number, error: string | null, retryInMs: number | null, keyHash = hash): Statement => sql`
      UPDATE ${this.#table} SET attempts = ${attempts}, error = ${error && storable(error, MAX_ERROR_LENGTH)},
        retry_at = ${retryInMs === null ? raw('NULL') : dialect.now(retryInMs)}, key_hash = ${keyHash} ${where}`;
    const fail = async (message: Message, attempts: number, error: string): Promise<void> => {
      const { retryInMs, keyHash } = await this.sentence(message, hash, attempts, error);
      await store.run(update(attempts, error, retryInMs, keyHash));
    };

    // The attempt is counted first, because a handler that ends the process reaches no catch.
    const row = await store.transaction(async (_, run) => {
      const [locked] = await run(sql`
        SELECT ${dialect.text(sql`attempts`)} AS tries, ${messageColumns(store)} FROM ${this.#table} ${where} AND ${due}
        FOR UPDATE SKIP LOCKED`);
      if (!locked) return undefined;
      const attempts = Math.min(Number(locked.tries) + 1, this.#policy.attempts);
      await run(update(attempts, UNFINISHED, Math.max(START_GRACE_MS, this.#backoff(attempts))));
      return locked;
    });
    if (!row) return false;
    const message = messageOfRow(row);
    const spent = Number(row.tries);
    if (spent >= this.#policy.attempts) {
      await fail(message, spent, cause ?? UNFINISHED);
      return true;
    }

    try {
      await this.#attempt({
        message,
        lock: async (run) =>
          (await run(sql`SELECT '' AS one FROM ${this.#table} ${where} FOR UPDATE SKIP LOCKED`)).length > 0,
        remove: (run) => run(sql`DELETE FROM ${this.#table} ${where}`),
      });
    } catch (error) {
      const refund = update(spent, cause, 0);
      this.#refunds.add(refund);
      if (hasCode(error, 'unavailable')) throw error;
      // If the letter is gone, only the answer to COMMIT was lost.
      const isLeft = (await this.#select(sql`seq = ${raw(number)}`)).length > 0;
      if (isLeft) await fail(message, spent + 1, explain(error) || 'The handler threw an error with no message.');
      this.#refunds.delete(refund);
    }
    return true;
  }

  #backoff(attempts: number): number {
    return backoffAfter(attempts, this.#policy.backoffMs);
  }
}
