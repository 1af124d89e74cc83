import { PerformanceObserver } from 'node:perf_hooks';
import { getHeapSpaceStatistics, setFlagsFromString } from 'node:v8';

const ENOUGH_BYTES = 12 << 20;

/** For the command only: the library runs in a process that is not ours. */
export function tuneV8(): void {
  // Freed in the background, dead buffers count as live for a while. With wide rows that set off ten full collections a second.
  setFlagsFromString('--no-concurrent-array-buffer-sweeping');
  // To optimise undici's HTTP parser takes 35 MB and more time than it would save in hours.
  setFlagsFromString('--wasm-tiering-budget=2000000000');
  capYoungGeneration();
}

/**
 * Lets V8's young generation grow until a batch can die in it, and no further: the rows' buffers are freed only by a
 * collection, so a larger one takes a third more memory. Its size can be set only on Node's own command line.
 */
function capYoungGeneration(): void {
  new PerformanceObserver(() => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === 'new_space');
    setFlagsFromString(`--semi-space-growth-factor=${young!.space_size < ENOUGH_BYTES ? 2 : 1}`);
  }).observe({ type: 'gc' });
}
