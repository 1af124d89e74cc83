export interface Options {
  readonly url: string;
  /** One that the user made. It is checked, and never altered. */
  readonly publication?: string | undefined;
  /** Takes the place of the slot's usual name. */
  readonly slot?: string | undefined;
  /** For an outbox: its table needs no replica identity, and its clean-up is no event. */
  readonly insertsOnly?: boolean | undefined;
  /** The slot, and a publication that we make, last only as long as the lock. */
  readonly temporary?: boolean | undefined;
  /** Tables that cannot be captured are left out with a warning. */
  readonly lenient?: boolean | undefined;
}
