import type pg from 'pg';
import { limit } from '../../change/limit.ts';
import type { CheckpointStore, Records } from '../../change/sink.ts';
import { destroy, postgresError, sqlState } from '../../clients/postgres.ts';
import { ensureBookkeeping, openSession, UNDEFINED_TABLE } from './bookkeeping.ts';
import { exchange, type Statement } from './exchange.ts';

export function saveRecords(flow: string, records: Records): Statement[] {
  const names = Object.keys(records);
  const removed = names.filter((name) => records[name] === null);
  const remove = {
    sql: 'DELETE FROM tailrace.checkpoints WHERE flow = $1 AND name IN (SELECT json_array_elements_text($2))',
    values: [flow, JSON.stringify(removed)],
  };
  const put = {
    sql: `INSERT INTO tailrace.checkpoints SELECT $1, key, value FROM json_each_text($2) WHERE value IS NOT NULL
          ON CONFLICT (flow, name) DO UPDATE SET value = excluded.value`,
    values: [flow, JSON.stringify(records)],
  };
  return [...(removed.length > 0 ? [remove] : []), ...(removed.length < names.length ? [put] : [])];
}

/** The checkpoint, as any process sees it. A claim writes its own records in its own transaction. */
export class ReplicaStore implements CheckpointStore {
  readonly #url: string;
  readonly #flow: string;
  readonly #inTurn = limit(1);
  #client: pg.Client | undefined;

  constructor(url: string, flow: string) {
    this.#url = url;
    this.#flow = flow;
  }

  read(prefix: string): Promise<Map<string, string>> {
    return this.#use(async (client) => {
      try {
        const { rows } = await client.query<[string, string]>({
          text: 'SELECT name, value FROM tailrace.checkpoints WHERE flow = $1 AND starts_with(name, $2)',
          values: [this.#flow, prefix],
          rowMode: 'array',
        });
        return new Map(rows);
      } catch (error) {
        if (sqlState(error) === UNDEFINED_TABLE) return new Map();
        throw error;
      }
    });
  }

  write(records: Records): Promise<void> {
    return this.#use(async (client) => {
      await ensureBookkeeping(client, this.#flow);
      await exchange(client, saveRecords(this.#flow, records));
    });
  }

  async close(): Promise<void> {
    this.#disconnect();
    await this.#inTurn(async () => this.#disconnect());
  }

  #disconnect(): void {
    if (this.#client) destroy(this.#client);
    this.#client = undefined;
  }

  #use<Result>(work: (client: pg.Client) => Promise<Result>): Promise<Result> {
    return this.#inTurn(async () => {
      try {
        return await work((this.#client ??= await openSession(this.#url)));
      } catch (error) {
        this.#disconnect();
        throw postgresError(error, this.#url);
      }
    });
  }
}
