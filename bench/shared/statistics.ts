/** The value at `fraction` of the way through the sorted samples, interpolated between neighbours. */
export function percentile(samples: number[], fraction: number) {
  if (samples.length === 0) throw new Error('There are no samples.');
  const sorted = Float64Array.from(samples).sort();
  const rank = (sorted.length - 1) * fraction;
  const below = sorted[Math.floor(rank)]!;
  return below + (sorted[Math.ceil(rank)]! - below) * (rank % 1);
}

export const median = (samples: number[]) => percentile(samples, 0.5);
