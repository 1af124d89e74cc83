import type { Command } from 'commander';
import type { CheckedConfig, Tailrace } from '../app/index.ts';
import { log } from './log.ts';

const interrupted = new AbortController();

/** Aborts at SIGINT or SIGTERM, once `stopGently` has been called. A second one ends the process at once. */
export const stopping: AbortSignal = interrupted.signal;

export function stopGently(): AbortSignal {
  for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => interrupted.abort());
  return stopping;
}

export function configFile(command: Command): string {
  return command.optsWithGlobals<{ config: string }>().config;
}

export async function configOf(command: Command): Promise<CheckedConfig> {
  const { readConfig } = await import('../app/config-file.ts');
  return readConfig(configFile(command));
}

/** Gives `work` the flows of the config that the command line names. */
export async function withApp<T>(command: Command, work: (app: Tailrace) => Promise<T>): Promise<T> {
  const [{ tailrace }, config] = await Promise.all([import('../app/tailrace.ts'), configOf(command)]);
  const app = tailrace(config, { log });
  try {
    return await work(app);
  } finally {
    await app.close();
  }
}

/** Prints a report as JSON if the command was given `--json`, or else for people. */
export function print<T>(command: Command, report: T, forPeople: (report: T) => string): void {
  console.log(command.opts<{ json?: boolean }>().json ? JSON.stringify(report, null, 2) : forPeople(report));
}
