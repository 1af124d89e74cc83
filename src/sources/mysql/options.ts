export interface Options {
  readonly url: string;
  /** Absent, they are those of the URL's database. */
  readonly tables?: readonly string[] | undefined;
  /** For an outbox: its clean-up is no event, and its table may be in the `tailrace` database. */
  readonly insertsOnly?: boolean | undefined;
  /** Takes no lock that another process could be waiting for. */
  readonly temporary?: boolean | undefined;
  /** Tables that cannot be captured are left out with a warning. */
  readonly lenient?: boolean | undefined;
  /** Where to start if there is no checkpoint: a GTID set, or on MariaDB also `file:offset`. */
  readonly start_after?: string | undefined;
}
