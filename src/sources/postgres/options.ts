export interface Options {
  readonly url: string;
  /** One that the user made. It is checked, and never altered. */
  readonly publication?: string | undefined;
  /** Takes the place of the slot's usual name. A teardown leaves it. */
  readonly slot?: string | undefined;
  /** The slot is another tool's, so it must exist. */
  readonly take_over?: unknown;
  /** With no checkpoint, commits that end at or before this LSN, in decimal, are passed over. */
  readonly start_after?: string | undefined;
  /** Yields what `pg_logical_emit_message` wrote, as inserts into a table without a schema. */
  readonly messages?: boolean | undefined;
  /** For an outbox: its table needs no replica identity, and its clean-up is no event. */
  readonly insertsOnly?: boolean | undefined;
  /** The slot, and a publication that we make, last only as long as the lock. */
  readonly temporary?: boolean | undefined;
  /** Tables that cannot be captured are left out with a warning. */
  readonly lenient?: boolean | undefined;
}
