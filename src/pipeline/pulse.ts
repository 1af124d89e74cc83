/** Lets the loops of one session wait for each other's state, and ends all their waits when the session ends. */
export class Pulse {
  readonly #signal: AbortSignal;
  #waiting: (() => void)[] = [];

  constructor(signal: AbortSignal) {
    this.#signal = signal;
    signal.addEventListener('abort', () => this.notify());
  }

  /** Call it after changing anything that a condition reads. */
  notify(): void {
    if (this.#waiting.length > 0) for (const wake of this.#waiting.splice(0)) wake();
  }

  /** Resolves with the first truthy value that `condition` returns. */
  async until<T>(condition: () => T | undefined | false): Promise<T> {
    for (;;) {
      this.#signal.throwIfAborted();
      const value = condition();
      if (value) return value;
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
  }
}
