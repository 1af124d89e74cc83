import { TailraceError } from '../../change/error.ts';
import { milliseconds, type Duration } from '../duration.ts';
import { checkName } from '../event.ts';
import type { Schema } from '../schema.ts';
import type { Command } from './command.ts';

const DEFAULT_TIMEOUT = '5m';

export interface RetryRule {
  /** How often the command is sent, in all. */
  readonly attempts: number;
  /** The wait before the second time. It doubles with each, up to ten minutes. Default 1s. */
  readonly backoff?: Duration;
}

export interface StepOptions<State, Name extends string, Reply> {
  /** Makes the command from the input and the earlier replies, and does nothing else. */
  readonly do: (state: State) => Command<Reply>;
  /** Makes the compensation. The step's own reply is missing if it timed out. */
  readonly undo?: (state: State & { readonly [Step in Name]?: NoInfer<Reply> }) => Command;
  /** How long to wait for a reply. Default 5m; a step that cannot be undone waits for ever, as it may yet happen. */
  readonly timeout?: Duration;
  /** Applies to timeouts, and to refusals that ask for it. Default: one attempt. */
  readonly retry?: RetryRule | 'forever';
  /** How long the compensation is tried before the saga is stuck. Default: five attempts. */
  readonly undoRetry?: RetryRule | 'forever';
}

/** One direction of a step. */
export interface Action {
  readonly command: (state: never) => Command;
  readonly timeoutMs: number | null;
  readonly attempts: number;
  readonly backoffMs: number;
}

export interface Step {
  readonly name: string;
  readonly do: Action;
  readonly undo: Action | undefined;
}

export interface SagaOptions<Input, Data> {
  readonly input: Schema<Input, Data>;
  /** There is one saga for each id. */
  readonly id: (input: Data) => string | number | bigint;
}

/** A definition. `State` is what its steps see: `input`, and each earlier reply under its step's name. */
export class Saga<Input = never, State = unknown> {
  /** Only carries the types. */
  declare readonly types?: (input: Input) => State;
  readonly name: string;
  readonly options: SagaOptions<unknown, never>;
  readonly steps: readonly Step[];

  constructor(name: string, options: SagaOptions<unknown, never>, steps: readonly Step[]) {
    this.name = name;
    this.options = options;
    this.steps = steps;
  }

  /** Sagas in flight are stored with the names of their steps, so steps may be added but not renamed. */
  step<const Name extends string, Reply>(
    name: Name,
    options: StepOptions<State, Name, Reply>,
  ): Saga<Input, State & { readonly [Step in Name]: Reply }> {
    if (checkName('step name', name) === 'input' || name in {} || this.steps.some((step) => step.name === name)) {
      throw new TailraceError('usage', `The name "${name}" is taken in saga ${this.name}. Give the step another.`);
    }
    const { undo, retry = { attempts: 1 }, undoRetry = { attempts: 5 } } = options;
    const timeout = options.timeout ?? (undo ? DEFAULT_TIMEOUT : undefined);
    const step = { name, do: action(options.do, timeout, retry), undo: undo && action(undo, timeout, undoRetry) };
    return new Saga(this.name, this.options, [...this.steps, step]);
  }
}

function action(command: Action['command'], timeout: Duration | undefined, retry: RetryRule | 'forever'): Action {
  const { attempts, backoff = '1s' }: RetryRule = retry === 'forever' ? { attempts: Infinity } : retry;
  if (!(attempts >= 1)) throw new TailraceError('usage', 'A retry rule needs "attempts", of 1 or more.');
  return {
    command,
    timeoutMs: timeout === undefined ? null : milliseconds(timeout),
    attempts,
    backoffMs: milliseconds(backoff),
  };
}

export function saga<Input, Data>(
  name: string,
  options: SagaOptions<Input, Data>,
): Saga<Input, { readonly input: Data }> {
  return new Saga(checkName('saga name', name), options as unknown as SagaOptions<unknown, never>, []);
}
