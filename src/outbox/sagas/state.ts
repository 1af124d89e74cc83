import type { Encoded, Route } from './wire.ts';

/** `stuck` needs a person. The last two are final. */
export type SagaStatus = 'running' | 'compensating' | 'stuck' | 'completed' | 'compensated';

export interface HistoryEntry {
  /** ISO 8601. */
  readonly at: string;
  readonly step: string;
  readonly what:
    'sent' | 'done' | 'refused' | 'timed out' | 'sent undo' | 'undone' | 'stuck' | 'retried' | 'done too late';
  readonly detail?: string | undefined;
}

export interface Failure {
  readonly step: string;
  readonly reason: string;
}

/** What is stored of a saga, as JSON. */
export interface SagaState {
  readonly format: 1;
  readonly id: string;
  readonly run: string;
  readonly correlationId: string;
  readonly input: unknown;
  status: SagaStatus;
  /** By step. */
  readonly replies: Record<string, unknown>;
  /** The steps that may have had an effect and have not been undone, in the order in which they began. */
  readonly begun: (NonNullable<Route['undoes']> & { readonly step: string })[];
  /** Once there is one, the saga only goes backwards. */
  failure?: Failure;
  /** The command whose reply is awaited. It is kept whole, so that each attempt is the same. */
  awaited?: Awaited | undefined;
  readonly history: HistoryEntry[];
}

export interface Awaited {
  readonly command: Encoded;
  route: Route;
  /** The number of the attempt after which the retry rule began to count. */
  from: number;
  /** The timer ends a backoff, not a timeout. */
  resting: boolean;
}
