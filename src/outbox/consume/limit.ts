export type Limiter = <Result>(work: () => Promise<Result>) => Promise<Result>;

/** Lets at most `width` calls run at once; the others wait their turn. */
export function limit(width: number): Limiter {
  const waiting: (() => void)[] = [];
  let free = width;
  return async (work) => {
    if (free > 0) free--;
    else await new Promise<void>((resolve) => waiting.push(resolve));
    try {
      return await work();
    } finally {
      if (waiting.length > 0) waiting.shift()!();
      else free++;
    }
  };
}
