import type { Positions } from './source.ts';

/** How a sink stands, as its source sees it. A source leaves out what it cannot know. */
export interface Backlog {
  /** Some process holds the lock. */
  readonly owned: boolean;
  readonly lagBytes?: number | undefined;
  /** Where the log is not counted in bytes: a binlog's transactions, or a topic's messages. */
  readonly lagEntries?: number | undefined;
  /** The log that is kept for this sink's sake. */
  readonly retainedBytes?: number | undefined;
  /** How much more may be written before that log is given up. Absent where there is no cap. */
  readonly headroomBytes?: number | undefined;
  /** How long the log is kept, where it goes by age. */
  readonly retentionSeconds?: number | undefined;
  /** What decoding has written to the source's disk so far, for want of memory. */
  readonly spilledBytes?: number | undefined;
  /** Log that the sink has not had is gone. */
  readonly lost?: boolean | undefined;
  /** An open transaction that keeps the log from being freed. */
  readonly blocker?: (Obstacle & { readonly seconds: number | undefined }) | undefined;
  /** Where lanes come and go, those that there are now. */
  readonly lanes?: readonly string[] | undefined;
  /** Why a lane has stopped, while the others go on. */
  readonly halt?: Obstacle | undefined;
  /** Why the source holds changes back. */
  readonly obstacle?: Obstacle | undefined;
}

export interface Obstacle {
  readonly message: string;
  readonly remedy?: string | undefined;
}

/** Only reads. It connects when first used, and again after an outage. */
export interface BacklogGauge {
  /** `saved` is the sink's checkpoint, or empty if that is not known. */
  read(saved: Positions): Promise<Backlog>;
  close(): void;
}
