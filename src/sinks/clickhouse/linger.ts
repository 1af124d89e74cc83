/** ClickHouse makes a part of each insert, and wants about one a second. */
const INTERVAL_MS = 1000;

/** Decides when gathered rows are sent: at once after a quiet second, otherwise a second after the last time. */
export class Linger {
  readonly #send: () => Promise<void>;
  #sentAt = -Infinity;
  #waiting: { sent: Promise<void>; start: () => void; timer: NodeJS.Timeout } | undefined;

  constructor(send: () => Promise<void>) {
    this.#send = send;
  }

  /** Resolves when what has been gathered so far is sent. */
  sent(): Promise<void> {
    if (!this.#waiting) {
      let start!: () => void;
      const sent = new Promise<void>((resolve) => (start = () => resolve(this.#send())));
      const timer = setTimeout(() => this.hurry(), Math.max(0, this.#sentAt + INTERVAL_MS - performance.now()));
      this.#waiting = { sent, start, timer };
    }
    return this.#waiting.sent;
  }

  hurry(): void {
    const waiting = this.#waiting;
    if (!waiting) return;
    clearTimeout(waiting.timer);
    this.#waiting = undefined;
    this.#sentAt = performance.now();
    waiting.start();
  }
}
