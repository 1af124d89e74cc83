import { hash } from 'node:crypto';

/** Repeatable choices. Each user takes a fork of its own, so that timing does not shift the others' choices. */
export class Random {
  readonly #seed: string;
  #draws = 0;

  constructor(seed: string) {
    this.#seed = seed;
  }

  fork(name: string): Random {
    return new Random(`${this.#seed}/${name}`);
  }

  /** From `min` to `max`, both included. */
  int(min: number, max: number): number {
    return min + (hash('md5', `${this.#seed}:${this.#draws++}`, 'buffer').readUIntBE(0, 6) % (max - min + 1));
  }

  chance(percent: number): boolean {
    return this.int(1, 100) <= percent;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.int(0, items.length - 1)]!;
  }

  weighted<T extends { weight: number }>(items: readonly T[]): T {
    return this.pick(items.flatMap((item) => Array<T>(item.weight).fill(item)));
  }
}
