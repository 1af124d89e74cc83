/** Under nine polls a second, which with the leases makes ten queries. */
const IDLE_INTERVAL_MS = 113;
const BUSY_INTERVAL_MS = 40;

/** Says when to poll next: soon after there were events, or when the application has just written one. */
export class Pace {
  readonly #longestMs: number;
  #foundAt = -Infinity;
  #hintedAt = -Infinity;
  #wake: (() => void) | undefined;

  constructor(longestMs: number = IDLE_INTERVAL_MS) {
    this.#longestMs = longestMs;
  }

  /** An event is about to be committed. There is no NOTIFY, since that would make all commits take turns. */
  readonly hint = (): void => {
    this.#hintedAt = performance.now();
    this.#wake?.();
  };

  /** `polledAt` is when the last poll began. */
  async rest(polledAt: number, found: boolean, signal: AbortSignal): Promise<void> {
    if (found) this.#foundAt = performance.now();
    // Small batches cost the most for each event. On a busy machine a poll takes longer, and batches grow by themselves.
    const shortest = Math.max(2, found ? Math.min(3 * (this.#foundAt - polledAt), BUSY_INTERVAL_MS) : 0);
    // The longer a hinted commit takes, the less a millisecond more matters.
    const due = (): number =>
      polledAt +
      Math.min(
        this.#longestMs,
        Math.max(shortest, Math.min(polledAt - this.#foundAt, (polledAt - this.#hintedAt) / 8)),
      );
    while (!signal.aborted && due() - performance.now() >= 1) {
      const sleepsUntil = due();
      await new Promise<void>((resolve) => {
        const end = (): void => {
          clearTimeout(timer);
          signal.removeEventListener('abort', end);
          this.#wake = undefined;
          resolve();
        };
        const timer = setTimeout(end, sleepsUntil - performance.now());
        signal.addEventListener('abort', end);
        this.#wake = (): void => void (due() < sleepsUntil && end());
      });
    }
  }
}
