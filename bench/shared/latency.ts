import { percentile } from './statistics.ts';

// Date.now() has whole milliseconds, so watch it tick a few times, and go on from there with the fine clock. Rounding,
// and any pause between the two readings, can only make the difference too small.
const origin = (() => {
  let largest = -Infinity;
  for (const end = performance.now() + 20; performance.now() < end;) {
    largest = Math.max(largest, Date.now() - performance.now());
  }
  return largest;
})();

/** Milliseconds since 1970, with a fraction. */
export const preciseNow = () => origin + performance.now();

/** The same for an ISO 8601 timestamp, with its microseconds. */
export function preciseTime(iso: string) {
  const [fraction = ''] = /\.\d+/.exec(iso) ?? [];
  return Date.parse(iso.replace(fraction, '')) + Number(`0${fraction}`) * 1000;
}

/** Collects how long rows took to arrive. */
export class Latencies {
  #samples: number[] = [];

  /** Notes a row that was written at `writtenAt`, by this machine's clock. */
  add(writtenAt: number, arrivedAt = preciseNow()) {
    this.#samples.push(arrivedAt - writtenAt);
  }

  /** The percentiles in milliseconds since the last call. */
  take() {
    const samples = this.#samples.splice(0);
    const p50 = percentile(samples, 0.5);
    if (p50 < 0) throw new Error('Rows arrived before they were written, so the clock cannot be trusted.');
    return { count: samples.length, p50, p99: percentile(samples, 0.99) };
  }
}
