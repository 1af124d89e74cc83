/** Works on many keys at once, and on each key's items in order. */
export class KeyQueue<Item> {
  readonly #work: (items: Item[]) => Promise<void>;
  readonly #batchSize: number;
  /** Holds a key for as long as it has items that wait or are being worked on. */
  readonly #waiting = new Map<string, Item[]>();
  readonly #ready: string[] = [];
  #idleWorkers: number;

  /** `work` gets up to `batchSize` items, and must not reject. */
  constructor(concurrency: number, batchSize: number, work: (items: Item[]) => Promise<void>) {
    this.#idleWorkers = concurrency;
    this.#batchSize = batchSize;
    this.#work = work;
  }

  add(items: readonly Item[], keyOf: (item: Item) => string): void {
    for (const item of items) {
      const key = keyOf(item);
      if (this.#waiting.get(key)?.push(item)) continue;
      this.#waiting.set(key, [item]);
      this.#ready.push(key);
    }
    this.#startWorkers();
  }

  #startWorkers(): void {
    while (this.#idleWorkers > 0 && this.#ready.length > 0) void this.#workOnce();
  }

  async #workOnce(): Promise<void> {
    const keys: string[] = [];
    const items: Item[] = [];
    while (items.length < this.#batchSize && this.#ready.length > 0) {
      const key = this.#ready.shift()!;
      keys.push(key);
      items.push(...this.#waiting.get(key)!.splice(0, this.#batchSize - items.length));
    }
    this.#idleWorkers--;
    await this.#work(items);
    this.#idleWorkers++;
    for (const key of keys) {
      if (this.#waiting.get(key)!.length > 0) this.#ready.push(key);
      else this.#waiting.delete(key);
    }
    this.#startWorkers();
  }
}
