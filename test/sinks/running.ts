import { type Config, tailrace } from '../../src/index.ts';
import { silentLogger } from '../../src/change/logger.ts';
import { cleanUp, eventually } from '../support/index.ts';

export const appOf = (config: object) => tailrace(config as Config, { log: silentLogger });

/** Runs a config until the test ends, and returns once it has caught up. `arrived` waits for that again. */
export async function running(config: object) {
  const app = appOf(config);
  const stopping = new AbortController();
  const run = app.run({ signal: stopping.signal });
  const stop = () => (stopping.abort(), run);
  cleanUp(() => stop().catch(() => {}));
  const arrived = (sink?: string) => Promise.race([run, app.wait(sink)]);
  await Promise.race([run, eventually(() => app.wait())]);
  return { app, arrived, stop };
}
