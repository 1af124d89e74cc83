import { TailraceError } from './error.ts';

// A version is its epoch followed by ten decimal digits of a counter, so printing one takes no big integers.
const COUNTER_RANGE = 10_000_000_000;
/** Starting here gives every count all ten digits. */
const FIRST_COUNT = COUNTER_RANGE / 10;
/** The last epoch whose versions all fit in 63 bits. */
const LAST_EPOCH = 922_337_202;

/** Numbers the writes of one claim. Each version is above those before it, and above all of any earlier epoch. */
export class Versions {
  readonly #epoch: string;
  #count = FIRST_COUNT;

  /** Epochs start at 1. */
  constructor(epoch: number) {
    if (epoch > LAST_EPOCH) {
      throw new TailraceError('limit', 'The target holds a version so high that no newer one fits in 63 bits.', {
        remedy: 'Another program may have written it. Point the sink at a new, empty target.',
      });
    }
    this.#epoch = String(epoch);
  }

  /** In decimal. */
  next(): string {
    if (this.#count === COUNTER_RANGE) {
      throw new TailraceError('unavailable', 'This epoch has used up its versions, and a new one must be claimed.');
    }
    return this.#epoch + this.#count++;
  }
}

/** The epoch of a version given in decimal. All versions of the next epoch are above it. */
export function epochOf(version: string): number {
  return Number(BigInt(version) / BigInt(COUNTER_RANGE));
}
