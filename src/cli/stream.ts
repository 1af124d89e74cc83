import type { Command } from 'commander';
import { stopGently, withApp } from './invocation.ts';
import { log } from './log.ts';
import { withOperations, type ListenOptions } from './operations.ts';
import { withProgress } from './progress-bar.ts';

export function addStreamCommands(program: Command): void {
  program
    .command('tail <url> [tables...]')
    .description('print live changes, with no config; JSON lines when piped')
    .option('--publication <name>', 'use this publication, and make none')
    .action(async (url: string, tables: string[], { publication }: { publication?: string }) => {
      const { tail } = await import('../app/tail.ts');
      await tail({ url, tables, publication }, stopGently(), log);
    });

  program
    .command('run')
    .description('set up, copy and stream')
    .option('--once', 'exit when all that is committed now has been delivered')
    .option('--listen <host:port>', 'serve the console, /metrics, /health and /ready')
    .option('--allow-host <names...>', 'more host names that the console answers to')
    .action(({ once, ...listen }: { once?: boolean } & ListenOptions, command: Command) =>
      withApp(command, async (app) => {
        const signal = stopGently();
        await withOperations(app, listen, () => withProgress(app, () => app.run({ once, signal })));
        if (once) signal.throwIfAborted();
      }),
    );
}
