/** Under nine polls a second, which with the leases makes ten queries. */
const IDLE_INTERVAL_MS = 112;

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
    // The longer a hinted commit takes, the less a millisecond more matters.
    const due = (): number =>
      polledAt +
      Math.min(this.#longestMs, Math.max(2, Math.min(polledAt - this.#foundAt, (polledAt - this.#hintedAt) / 8)));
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
