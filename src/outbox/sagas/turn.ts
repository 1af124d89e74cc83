import { randomUUID } from 'node:crypto';
import { explain, TailraceError } from '../../change/error.ts';
import { backoffAfter } from '../duration.ts';
import { stringifyJson } from '../json.ts';
import { isStorable } from '../message.ts';
import { validate } from '../schema.ts';
import type { Command } from './command.ts';
import type { Action, Saga, Step } from './saga.ts';
import type { Awaited, HistoryEntry, SagaState } from './state.ts';
import type { Encoded, Reply, Route } from './wire.ts';

const HISTORY_LENGTH = 200;

/** One change of a saga's state, and what is to be done about it. It touches no database, broker or clock. */
export class Turn {
  readonly state: SagaState;
  readonly commands: Encoded[] = [];
  /** When to `wake` it. Null is never; undefined leaves the timer as it is. */
  wakeInMs: number | null | undefined;
  readonly #saga: Saga;
  readonly #now: Date;

  /** Changes `state` in place. */
  constructor(saga: Saga, state: SagaState, now: Date) {
    if (state.format !== 1)
      throw new TailraceError('setup', `Saga ${saga.name} ${state.id} was stored by a newer Tailrace.`);
    this.#saga = saga;
    this.state = state;
    this.#now = now;
  }

  static async start(saga: Saga, given: unknown, now: Date, correlationId?: string): Promise<Turn> {
    const { name, options, steps } = saga;
    if (steps.length === 0) throw new TailraceError('usage', `Saga ${name} has no steps.`);
    const input = plain(await validate(options.input, given, `input of saga ${name}`));
    const id = String(options.id(input as never) ?? '');
    if (id === '' || id.length > 255 || !isStorable(id)) {
      throw new TailraceError('rejected', `The id of a ${name} saga must be plain text of 1 to 255 characters.`);
    }
    const empty = { replies: {}, begun: [], history: [] };
    const turn = new Turn(
      saga,
      { format: 1, id, run: randomUUID(), correlationId: correlationId ?? id, input, status: 'running', ...empty },
      now,
    );
    await turn.#begin(steps[0]!);
    return turn;
  }

  /** What steps and hooks see. */
  get view(): never {
    return JSON.parse(JSON.stringify({ ...this.state.replies, input: this.state.input })) as never;
  }

  async reply(reply: Reply): Promise<void> {
    const { state } = this;
    const { step, undoes, attempt, run } = reply.saga;
    const { awaited } = state;
    if (run !== state.run) return;
    if (awaited?.route.step !== step || Boolean(awaited.route.undoes) !== Boolean(undoes)) {
      const isLate = !undoes && reply.outcome === 'done' && state.failure?.step === step;
      if (isLate && !this.#step(step).undo && state.history.at(-1)?.what !== 'done too late')
        this.#note(step, 'done too late');
      return;
    }
    if (reply.outcome === 'done') {
      if (undoes) state.begun.pop();
      else state.replies[step] = await this.#checked(step, reply.data ?? null);
      this.#note(step, undoes ? 'undone' : 'done');
      return this.#advance();
    }
    const isFinal = reply.outcome === 'refused' && !undoes;
    if (!isFinal && (attempt !== awaited.route.attempt || awaited.resting || state.status === 'stuck')) return;
    this.#note(step, 'refused', reply.reason);
    if (!isFinal) return this.#tryAgain(awaited, reply.reason);
    state.begun.pop();
    state.failure = { step, reason: reply.reason };
    return this.#advance();
  }

  /** The timer is due, or someone has asked for a stuck saga to be retried. */
  async wake(): Promise<void> {
    const { state } = this;
    const { awaited } = state;
    if (state.status === 'stuck') {
      this.#note(state.history.at(-1)!.step, 'retried');
      // The command is made afresh, as a deploy may have mended it.
      return this.#advance(awaited?.route.attempt);
    }
    if (!awaited) this.wakeInMs = null;
    else if (awaited.resting) this.#send(awaited);
    else {
      this.#note(awaited.route.step, 'timed out');
      await this.#tryAgain(awaited, 'timed out');
    }
  }

  async #tryAgain(awaited: Awaited, reason: string): Promise<void> {
    const { step, undoes, attempt } = awaited.route;
    const { attempts, backoffMs } = this.#actionOf(awaited.route);
    const made = attempt - awaited.from;
    if (made < attempts) {
      awaited.resting = true;
      this.wakeInMs = backoffAfter(made, backoffMs);
    } else if (undoes) this.#stick(step, reason);
    else {
      // Some attempt may have taken effect, or may yet, so this step stays among those to undo.
      this.state.failure = { step, reason };
      await this.#advance();
    }
  }

  async #advance(attemptsSoFar = 0): Promise<void> {
    const { state } = this;
    state.awaited = undefined;
    state.status = state.failure ? 'compensating' : 'running';
    if (state.failure) while (state.begun.length > 0 && !this.#step(state.begun.at(-1)!.step).undo) state.begun.pop();
    // By name, so that a step that a deploy has added is run too, wherever it stands.
    const next = state.failure
      ? state.begun.at(-1) && this.#step(state.begun.at(-1)!.step)
      : this.#saga.steps.find(({ name }) => !Object.hasOwn(state.replies, name));
    if (!next) {
      state.status = state.failure ? 'compensated' : 'completed';
      this.wakeInMs = null;
      return;
    }
    await this.#begin(next, attemptsSoFar).catch((error: unknown) => this.#stick(next.name, explain(error)));
  }

  async #begin({ name: step, do: forward, undo }: Step, from = 0): Promise<void> {
    const { state } = this;
    const undone = state.failure && state.begun.at(-1)!;
    const made = (undone ? undo! : forward).command(this.view);
    if (!('reply' in Object(made))) {
      throw new TailraceError(
        'usage',
        `Step ${step} of saga ${this.#saga.name} must return a command, made with command().`,
      );
    }
    const { type, aggregate, headers } = made;
    const { key, payload } = await made.encode();
    if (!undone) state.begun.push({ step, aggregate, type });
    const undoes = undone && { aggregate: undone.aggregate, type: undone.type };
    const route = { name: this.#saga.name, id: state.id, run: state.run, step, attempt: from, undoes };
    state.awaited = {
      command: { type, aggregate, key, payload: payload as string, headers },
      route,
      from,
      resting: false,
    };
    this.#send(state.awaited);
  }

  #send(awaited: Awaited): void {
    const route = (awaited.route = { ...awaited.route, attempt: awaited.route.attempt + 1 });
    const { command } = awaited;
    const headers = { ...command.headers, saga: JSON.stringify(route), correlation_id: this.state.correlationId };
    awaited.resting = false;
    this.commands.push({ ...command, headers });
    this.wakeInMs = this.#actionOf(route).timeoutMs;
    this.#note(route.step, route.undoes ? 'sent undo' : 'sent', command.type);
  }

  /** The awaited command stays, so that a late reply still frees the saga. */
  #stick(step: string, reason: string): void {
    this.state.status = 'stuck';
    this.wakeInMs = null;
    this.#note(step, 'stuck', reason);
  }

  async #checked(step: string, data: unknown): Promise<unknown> {
    let schema: Command['reply'];
    try {
      schema = this.#step(step).do.command(this.view).reply;
    } catch (error) {
      // Since a deploy, the step may need the reply of a new one before it, which has yet to run.
      if (error instanceof TailraceError) throw error;
    }
    return schema ? plain(await validate(schema, data, `reply to step ${step}`)) : data;
  }

  #actionOf({ step, undoes }: Route): Action {
    return (undoes && this.#step(step).undo) || this.#step(step).do;
  }

  #step(name: string): Step {
    const step = this.#saga.steps.find((candidate) => candidate.name === name);
    if (step) return step;
    throw new TailraceError(
      'setup',
      `Saga ${this.#saga.name} ${this.state.id} is at step ${name}, which this process lacks.`,
      {
        remedy:
          'During a deploy, a newer process will take it. Otherwise put the step back until such sagas have ended.',
      },
    );
  }

  #note(step: string, what: HistoryEntry['what'], detail?: string): void {
    const { history } = this.state;
    history.push({ at: this.#now.toISOString(), step, what, detail: detail?.slice(0, 1000) });
    // Retries may go on for ever. How it began and how it stands are kept.
    if (history.length > HISTORY_LENGTH) history.splice(HISTORY_LENGTH / 2, 1);
  }
}

/** A step must see the same value before and after it has been stored. */
function plain(value: unknown): unknown {
  try {
    return JSON.parse(stringifyJson(value, { exact: true }));
  } catch (cause) {
    throw new TailraceError('rejected', `A saga's input and replies are stored as JSON. ${explain(cause)}.`, { cause });
  }
}
