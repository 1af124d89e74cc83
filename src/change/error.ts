export type ErrorCode =
  /** The config or the command line is wrong. */
  | 'config'
  /** The library was called in a way that cannot be right. */
  | 'usage'
  /** A server refuses us, or is not set up as it must be. */
  | 'setup'
  /** A server is down or out of reach, or the result of a call is unknown. */
  | 'unavailable'
  /** Another process holds the lock. */
  | 'busy'
  /** A newer owner has taken over. */
  | 'fenced'
  /** Changes since the checkpoint are gone. */
  | 'gap'
  /** A sink will never take this row. */
  | 'rejected'
  /** Input cannot be decoded. */
  | 'undecodable'
  /** Input is past a stated limit. */
  | 'limit';

/** Says what went wrong and what to do about it. Neither holds a secret. */
export class TailraceError extends Error {
  override readonly name: string = 'TailraceError';
  readonly code: ErrorCode;
  readonly remedy: string | undefined;

  constructor(code: ErrorCode, message: string, details: { remedy?: string | undefined; cause?: unknown } = {}) {
    super(message, { cause: details.cause });
    this.code = code;
    this.remedy = details.remedy;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is TailraceError {
  return error instanceof TailraceError && codes.includes(error.code);
}

/** Waiting and starting afresh can mend these. */
export const TRANSIENT_CODES: readonly ErrorCode[] = ['unavailable', 'busy', 'fenced'];

export function isTransient(error: unknown): boolean {
  return hasCode(error, ...TRANSIENT_CODES);
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

/** Cause and remedy, for people. */
export function explain(error: unknown): string {
  const remedy = error instanceof TailraceError ? error.remedy : undefined;
  return remedy ? `${messageOf(error)}\n${remedy}` : messageOf(error);
}
