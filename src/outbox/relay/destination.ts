import type { Message } from '../message.ts';

/** Where a relay sends events. */
export interface Destination {
  /** The most that one `send` should get. */
  readonly batchSize: number;
  /** Whether the next batch may be sent before the rows of the last are gone from the table. */
  readonly overlaps: boolean;
  /**
   * Resolves once every event is safe: delivered, or among the dead letters. One call at a time. `unbroken` says that it
   * has been given every event since `takeOver`, as the log can promise. A table cannot: another relay may remove rows.
   */
  send(messages: readonly Message[], signal: AbortSignal, unbroken: boolean): Promise<void>;
  /** Another relay may have sent some of our keys since we last did. */
  takeOver(): Promise<void>;
  /** Does its retries and other chores until the signal aborts. Never rejects. */
  tend(signal: AbortSignal): Promise<void>;
  /** Does what is due now, and resolves to whether there was any. */
  runDue(signal: AbortSignal): Promise<boolean>;
  close(): Promise<void>;
}
