/** `work` may call `startNext` to give its place to a call that is waiting, which then starts at once. */
export type Limiter = <Result>(work: (startNext: () => void) => Promise<Result>) => Promise<Result>;

/** Lets at most `width` calls run at once; the others wait their turn. */
export function limit(width: number): Limiter {
  const waiting: (() => void)[] = [];
  let free = width;
  return (work) =>
    new Promise((resolve, reject) => {
      let hasPlace = true;
      const startNext = (): void => {
        if (!hasPlace || waiting.length === 0) return;
        hasPlace = false;
        waiting.shift()!();
      };
      const start = async (): Promise<void> => {
        try {
          resolve(await work(startNext));
        } catch (error) {
          reject(error);
        }
        startNext();
        if (hasPlace) free++;
      };
      if (free === 0) return void waiting.push(() => void start());
      free--;
      void start();
    });
}
