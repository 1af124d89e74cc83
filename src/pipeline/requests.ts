import type { ErrorCode } from '../change/error.ts';
import type { CheckpointStore } from '../change/sink.ts';
import { readRecords } from './checkpoint.ts';
import type { TableReport } from './compare.ts';

/** `request/ID`: what a command asks of the sink's owner. It stays until it is answered, whoever dies meanwhile. */
export type Request =
  | {
      readonly kind: 'backfill';
      /** Names, with or without their schema. None means all. */
      readonly tables: readonly string[];
      readonly rebuild: boolean;
      /** The copies are in the checkpoint, so a new owner only has to see them through. */
      readonly scheduled?: boolean;
    }
  | { readonly kind: 'verify'; readonly repair: boolean };

/** `answer/ID` */
export interface Answer {
  readonly refusal?: { readonly code: ErrorCode; readonly message: string };
  readonly verification?: Verification;
}

/** `verification` holds the last one. */
export interface Verification {
  /** Milliseconds since 1970. */
  readonly at: number;
  readonly equal: boolean;
  readonly repaired: boolean;
  readonly tables: readonly TableReport[];
}

export const REQUESTS = 'request/';
export const ANSWERS = 'answer/';
export const LAST_VERIFICATION = 'verification';

export async function backfillIsAskedFor(store: CheckpointStore): Promise<boolean> {
  const requests = await readRecords<Request>(store, REQUESTS);
  return [...requests.values()].some((request) => request.kind === 'backfill' && !request.scheduled);
}
