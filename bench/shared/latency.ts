import { percentile } from './statistics.ts';

// Date.now() has whole milliseconds, so catch it as it ticks, and go on from there with the fine clock.
const origin = (() => {
  const before = Date.now();
  while (Date.now() === before);
  return Date.now() - performance.now();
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
    return { count: samples.length, p50: percentile(samples, 0.5), p99: percentile(samples, 0.99) };
  }
}
