import { milliseconds, type Duration } from '../duration.ts';
import type { Emitter } from '../emitter.ts';
import { raw, sql, type Statement } from '../sql/statement.ts';
import type { Store } from '../sql/store.ts';
import type { Saga } from './saga.ts';
import type { Failure, HistoryEntry, SagaState, SagaStatus } from './state.ts';
import { Turn } from './turn.ts';
import { eventOf } from './wire.ts';

/** The condition of the index that keeps finished sagas out of the way. */
export const UNFINISHED = raw("status IN ('running', 'compensating', 'stuck')");

export interface SagaRecord {
  readonly name: string;
  readonly id: string;
  readonly status: SagaStatus;
  /** The step that it is at, or ended at. */
  readonly step: string;
  readonly startedAt: Date;
  readonly correlationId: string;
  readonly input: unknown;
  readonly replies: Readonly<Record<string, unknown>>;
  readonly failure: Failure | undefined;
  readonly history: readonly HistoryEntry[];
}

export interface SagaSelection {
  readonly name?: string | undefined;
  readonly id?: string | undefined;
}

export async function startSaga<Tx>(
  store: Store<Tx>,
  emitter: Emitter<Tx>,
  tx: Tx,
  saga: Saga,
  input: unknown,
): Promise<boolean> {
  const { dialect, schema } = store;
  emitter.requireTransaction(tx);
  const { state, commands, wakeInMs } = await Turn.start(
    saga,
    input,
    new Date(),
    emitter.inherited(tx)?.correlation_id,
  );
  await emitter.proveTransaction(tx);
  const insert = sql`
    INSERT INTO ${schema}.sagas (name, id, status, state, wake_at)
    VALUES (${saga.name}, ${state.id}, ${state.status}, ${JSON.stringify(state)}, ${wakeInMs === null ? raw('NULL') : dialect.now(wakeInMs)})`;
  const undo = sql`DELETE FROM ${schema}.sagas WHERE name = ${saga.name} AND id = ${state.id}`;
  return (await emitter.emit(tx, commands.map(eventOf), { along: { insert, undo } })).length > 0;
}

/** The stored sagas. It needs none of their definitions. */
export class Sagas {
  readonly #store: Store;
  readonly #table: Statement;

  constructor(store: Store) {
    this.#store = store;
    this.#table = sql`${store.schema}.sagas`;
  }

  /** By default those that have not ended: the stuck ones, then the oldest. */
  list(
    selection: SagaSelection & { readonly status?: SagaStatus | undefined; readonly limit?: number | undefined } = {},
  ): Promise<SagaRecord[]> {
    const { status, limit = 100 } = selection;
    const ended = status === 'completed' || status === 'compensated';
    return this
      .#select(sql`${matching(selection)} AND ${ended ? raw('true') : UNFINISHED} AND ${status ? sql`status = ${status}` : raw('true')}
      ORDER BY CASE status WHEN 'stuck' THEN 0 ELSE 1 END, started_at LIMIT ${Math.trunc(limit)}`);
  }

  async get(name: string, id: string): Promise<SagaRecord | undefined> {
    return (await this.#select(matching({ name, id })))[0];
  }

  /** How many have not ended. */
  async counts(): Promise<Record<'running' | 'compensating' | 'stuck', number>> {
    const { dialect, run } = this.#store;
    const rows = await run(
      sql`SELECT status AS state, ${dialect.text(sql`count(*)`)} AS total FROM ${this.#table} WHERE ${UNFINISHED} GROUP BY status`,
    );
    const countOf = (status: SagaStatus): number => Number(rows.find((row) => row.state === status)?.total ?? 0);
    return { running: countOf('running'), compensating: countOf('compensating'), stuck: countOf('stuck') };
  }

  /** Has an orchestrator try stuck sagas again, with a fresh set of attempts. Resolves to how many there were. */
  async retry(selection: SagaSelection = {}): Promise<number> {
    const { dialect, run } = this.#store;
    const stuck = await run<{ name: string; id: string }>(
      sql`SELECT name, id FROM ${this.#table} WHERE ${matching(selection)} AND status = 'stuck'`,
    );
    for (const saga of stuck)
      await run(sql`UPDATE ${this.#table} SET wake_at = ${dialect.now()} WHERE ${matching(saga)} AND status = 'stuck'`);
    return stuck.length;
  }

  /** Deletes the ended sagas, and a participant's notes of steps, that began longer ago than any saga could last. */
  async prune(olderThan: Duration): Promise<void> {
    const { dialect, schema, run } = this.#store;
    const cutoff = dialect.now(-milliseconds(olderThan));
    const sagas = {
      table: this.#table,
      key: raw('name, id'),
      where: sql`NOT (${UNFINISHED}) AND started_at < ${cutoff}`,
    };
    const steps = { table: sql`${schema}.saga_steps`, key: raw('token'), where: sql`created_at < ${cutoff}` };
    for (const rows of [sagas, steps]) while (await dialect.changeSome(run, { ...rows, limit: 10_000 }));
  }

  async #select(condition: Statement): Promise<SagaRecord[]> {
    const { dialect, run } = this.#store;
    const rows = await run(sql`
      SELECT name, ${dialect.text(sql`state`)} AS kept, ${dialect.text(dialect.epochMs(sql`started_at`))} AS started
      FROM ${this.#table} WHERE ${condition}`);
    return rows.map(({ name, kept, started }) => {
      const { id, status, correlationId, input, replies, failure, history } = JSON.parse(kept!) as SagaState;
      const step = history.at(-1)!.step;
      return {
        name: name!,
        id,
        status,
        step,
        startedAt: new Date(Number(started)),
        correlationId,
        input,
        replies,
        failure,
        history,
      };
    });
  }
}

function matching({ name, id }: SagaSelection): Statement {
  return sql`${name === undefined ? raw('true') : sql`name = ${name}`} AND ${id === undefined ? raw('true') : sql`id = ${id}`}`;
}
