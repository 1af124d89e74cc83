import { explain, hasCode, TailraceError } from '../../change/error.ts';
import type { Context } from '../consume/consumer.ts';
import type { Subscription } from '../consume/dispatcher.ts';
import { rerunFleeting, type Act, type Work } from '../consume/work.ts';
import type { Message } from '../message.ts';
import { frequent, raw, sql, type Statement } from '../sql/statement.ts';
import type { Saga } from './saga.ts';
import { UNFINISHED } from './sagas.ts';
import type { Failure, SagaState } from './state.ts';
import { Turn } from './turn.ts';
import { eventOf, type Reply } from './wire.ts';

const TIMERS_A_ROUND = 100;
const POSTPONE_MS = 5000;

type HookContext<Tx> = Pick<Context<Tx>, 'tx' | 'emit' | 'correlationId'>;

/** Each runs once, in the transaction that ends the saga. */
export interface Hooks<State, Tx> {
  readonly completed?: (state: State, context: HookContext<Tx>) => unknown;
  readonly compensated?: (
    state: Partial<State> & Pick<State, 'input' & keyof State>,
    context: HookContext<Tx> & { readonly failure: Failure },
  ) => unknown;
}

/** Applies replies and timers to stored sagas, each under its saga's row lock. */
export class Orchestrator<Tx> implements Work<Tx> {
  /** A reply names its step and attempt, so replies may come in any order, and one that fails need hold up no other. */
  readonly passable = true;
  readonly #subscription: Subscription<Tx>;
  readonly #saga: Saga;
  readonly #hooks: Hooks<never, Tx>;
  readonly #table: Statement;

  constructor(subscription: Subscription<Tx>, saga: Saga, hooks: Hooks<never, Tx>) {
    this.#subscription = subscription;
    this.#saga = saga;
    this.#hooks = hooks;
    this.#table = sql`${subscription.store.schema}.sagas`;
  }

  async open({ payload }: Message, tx: Tx): Promise<Act> {
    const reply = JSON.parse(String(payload)) as Reply;
    if (typeof reply?.saga?.id !== 'string' || !/^(done|refused|busy)$/.test(reply.outcome)) {
      throw new TailraceError('rejected', 'A reply needs "saga", as in its command\'s header, and "outcome".');
    }
    const outcome = reply.outcome === 'done' ? reply : { ...reply, reason: reply.reason || 'refused' };
    const kept = await this.#lock(tx, reply.saga.id, raw('FOR UPDATE'));
    return async (isLast) => kept && this.#turn(tx, kept, (turn) => turn.reply(outcome), isLast);
  }

  /** Resolves to whether any was due. */
  async runTimers(): Promise<boolean> {
    const { store, emitter, log } = this.#subscription;
    const { dialect, run } = store;
    const isDue = sql`wake_at <= ${dialect.now()}`;
    const due = await run<{ id: string }>(sql`
      SELECT id FROM ${this.#table} WHERE ${UNFINISHED} AND name = ${this.#saga.name} AND ${isDue}
      ORDER BY wake_at LIMIT ${TIMERS_A_ROUND}`);
    let found = false;
    for (const { id } of due) {
      const wake = async (tx: Tx): Promise<boolean> => {
        const kept = await this.#lock(tx, id, sql`AND ${isDue} FOR UPDATE SKIP LOCKED`);
        if (kept) await this.#turn(tx, kept, (turn) => turn.wake(), false);
        return kept !== undefined;
      };
      try {
        found =
          (await rerunFleeting(() => store.transaction((tx) => emitter.inheriting(tx, {}, () => wake(tx))))) || found;
      } catch (error) {
        if (hasCode(error, 'unavailable')) throw error;
        await run(
          sql`UPDATE ${this.#table} SET wake_at = ${dialect.now(POSTPONE_MS)} WHERE ${this.#row(id)} AND ${isDue}`,
        );
        log.error({ saga: this.#saga.name, id }, `A saga's timer failed, and will fire again. ${explain(error)}`);
      }
    }
    return found;
  }

  #row(id: string): Statement {
    return sql`name = ${this.#saga.name} AND id = ${id}`;
  }

  /** Resolves to the stored state, if there is such a saga to lock. */
  async #lock(tx: Tx, id: string, lock: Statement): Promise<string | undefined> {
    const { store } = this.#subscription;
    const select = sql`SELECT ${store.dialect.text(sql`state`)} AS kept FROM ${this.#table} WHERE ${this.#row(id)} ${lock}`;
    return (await store.within(tx)<{ kept: string }>(frequent(select)))[0]?.kept;
  }

  async #turn(tx: Tx, kept: string, play: (turn: Turn) => Promise<void>, isLast: boolean): Promise<void> {
    const { store, emitter, log } = this.#subscription;
    const turn = new Turn(this.#saga, JSON.parse(kept) as SagaState, new Date());
    const { state, commands } = turn;
    const before = state.status;
    await play(turn);
    const { wakeInMs } = turn;
    const json = JSON.stringify(state);
    if (json === kept && wakeInMs === undefined) return;
    if (state.status !== before) await this.#runHook(tx, turn);

    const wakeAt =
      wakeInMs === undefined ? raw('wake_at') : wakeInMs === null ? raw('NULL') : store.dialect.now(wakeInMs);
    const update = sql`UPDATE ${this.#table} SET status = ${state.status}, state = ${json}, wake_at = ${wakeAt} WHERE ${this.#row(state.id)}`;
    if (commands.length > 0) await emitter.emit(tx, commands.map(eventOf), { along: { update }, isLast });
    else await store.within(tx, isLast)(frequent(update));

    const last = state.history.at(-1)!;
    const fields = { saga: this.#saga.name, id: state.id, step: last.step };
    if (last.what === 'stuck') log.error(fields, `A saga is stuck: see "tailrace sagas". ${last.detail}`);
    if (last.what === 'done too late') log.error(fields, 'A step that has no undo took effect after its timeout.');
  }

  #runHook(tx: Tx, turn: Turn): Promise<unknown> {
    const { emitter } = this.#subscription;
    const { status, failure, correlationId } = turn.state;
    return emitter.inheriting(tx, { ...emitter.inherited(tx), correlation_id: correlationId }, () => {
      const context: HookContext<Tx> = { tx, correlationId, emit: emitter.boundTo(tx) };
      if (status === 'compensated') return this.#hooks.compensated?.(turn.view, { ...context, failure: failure! });
      return status === 'completed' ? this.#hooks.completed?.(turn.view, context) : undefined;
    });
  }
}
