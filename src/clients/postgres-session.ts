import type pg from 'pg';
import { TailraceError } from '../change/error.ts';
import { limit } from '../change/limit.ts';
import { connect, destroy, postgresError, sqlState } from './postgres.ts';

export type Query = <Result>(sql: string, values?: unknown[]) => Promise<Result[]>;

const QUERY_TIMEOUT_MS = 60_000;

/** One connection for short queries, which take turns. It connects when needed, and again after a fault. */
export class PostgresSession {
  readonly #url: string;
  readonly #settings: string;
  readonly #inTurn = limit(1);
  #client: pg.Client | undefined;
  #closed = false;

  constructor(url: string, settings: string = '') {
    this.#url = url;
    this.#settings = settings;
  }

  readonly query: Query = (sql, values) => this.#inTurn(() => this.#run(sql, values));

  /** Runs queries that all see the same moment. */
  inSnapshot<T>(work: (query: Query) => Promise<T>): Promise<T> {
    const query: Query = (sql, values) => this.#run(sql, values);
    return this.#inTurn(async () => {
      await query('BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY');
      try {
        return await work(query);
      } finally {
        if (this.#client) await query('ROLLBACK');
      }
    });
  }

  /** Gives up a connection that is in doubt, and with it the query that may be hanging on it. */
  reset(): void {
    if (this.#client) destroy(this.#client);
    this.#client = undefined;
  }

  close(): void {
    this.#closed = true;
    void this.#client?.end();
    this.reset();
  }

  async #run<Result>(sql: string, values: unknown[] | undefined): Promise<Result[]> {
    try {
      const client = this.#client ?? (await this.#connect());
      return (await client.query(sql, values)).rows as Result[];
    } catch (error) {
      if (sqlState(error) === undefined) this.reset();
      throw postgresError(error, this.#url);
    }
  }

  async #connect(): Promise<pg.Client> {
    const client = await connect(this.#url, { query_timeout: QUERY_TIMEOUT_MS });
    if (this.#closed) {
      destroy(client);
      throw new TailraceError('unavailable', 'The connection to PostgreSQL was closed.');
    }
    this.#client = client.on('end', () => {
      if (this.#client === client) this.#client = undefined;
    });
    if (this.#settings) await client.query(this.#settings);
    return client;
  }
}
