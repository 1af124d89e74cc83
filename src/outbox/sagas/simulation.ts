import { TailraceError } from '../../change/error.ts';
import { milliseconds, type Duration } from '../duration.ts';
import type { Saga } from './saga.ts';
import type { Failure, HistoryEntry, SagaState, SagaStatus } from './state.ts';
import { Turn } from './turn.ts';
import type { Outcome, Route } from './wire.ts';

type StepOf<State> = Exclude<keyof State, 'input'> & string;

export interface SentCommand {
  readonly step: string;
  readonly type: string;
  readonly data: unknown;
}

/** A saga with you as its participants and its clock. It runs the very code that an orchestrator does. */
export class Simulation<State> {
  /** Every command so far, compensations and repeats included. */
  readonly sent: SentCommand[] = [];
  readonly #saga: Saga;
  readonly #routes: Route[] = [];
  #state!: SagaState;
  #now = 0;
  #wakeAt: number | null = null;

  constructor(saga: Saga, first: Turn) {
    this.#saga = saga;
    this.#apply(first);
  }

  get status(): SagaStatus {
    return this.#state.status;
  }

  get failure(): Failure | undefined {
    return this.#state.failure;
  }

  get history(): readonly HistoryEntry[] {
    return this.#state.history;
  }

  /** The step's command succeeds, however late. */
  reply<Step extends StepOf<State>>(step: Step, data?: State[Step]): Promise<void> {
    return this.#answer(step, (route) => !route.undoes, { outcome: 'done', data });
  }

  /** The step's compensation succeeds. */
  undone(step: StepOf<State>): Promise<void> {
    return this.#answer(step, (route) => Boolean(route.undoes), { outcome: 'done' });
  }

  /** Whatever the step sent last is refused. */
  refuse(step: StepOf<State>, reason: string, { retry = false }: { retry?: boolean } = {}): Promise<void> {
    return this.#answer(step, () => true, { outcome: retry ? 'busy' : 'refused', reason });
  }

  /** Lets time pass, and timers fire. */
  async advance(duration: Duration): Promise<void> {
    const until = this.#now + milliseconds(duration);
    while (this.#wakeAt !== null && this.#wakeAt <= until) {
      this.#now = this.#wakeAt;
      await this.#play((turn) => turn.wake());
    }
    this.#now = until;
  }

  /** As `tailrace sagas retry` does. */
  async retry(): Promise<void> {
    if (this.status === 'stuck') await this.#play((turn) => turn.wake());
  }

  async #answer(step: string, fits: (route: Route) => boolean, outcome: Outcome): Promise<void> {
    const saga = this.#routes.findLast((route) => route.step === step && fits(route));
    if (!saga) throw new TailraceError('usage', `Step ${step} has sent nothing that this could answer.`);
    await this.#play((turn) => turn.reply({ ...outcome, saga }));
  }

  async #play(move: (turn: Turn) => Promise<void>): Promise<void> {
    const turn = new Turn(this.#saga, structuredClone(this.#state), new Date(this.#now));
    await move(turn);
    this.#apply(turn);
  }

  #apply({ state, commands, wakeInMs }: Turn): void {
    this.#state = state;
    if (wakeInMs !== undefined) this.#wakeAt = wakeInMs === null ? null : this.#now + Math.max(1, wakeInMs);
    for (const { type, payload, headers } of commands) {
      const route = JSON.parse(headers!.saga!) as Route;
      this.#routes.push(route);
      this.sent.push({ step: route.step, type, data: JSON.parse(payload) });
    }
  }
}

/** Starts a saga with no database, broker or clock. */
export async function simulate<Input, State>(
  saga: Saga<Input, State>,
  input: NoInfer<Input>,
): Promise<Simulation<State>> {
  return new Simulation(saga, await Turn.start(saga, input, new Date(0)));
}
