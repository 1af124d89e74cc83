import type { Command } from 'commander';
import { stopGently, withApp } from './invocation.ts';

export function addSetupCommands(program: Command): void {
  program
    .command('sql')
    .description('print the set-up that this config needs, for a migration')
    .action((_: unknown, command: Command) => withApp(command, async (app) => console.log(await app.sql())));

  program
    .command('teardown [sinks...]')
    .description('remove the slots and publications that Tailrace made; name a sink that has left the config')
    .action((sinks: string[], _: unknown, command: Command) =>
      withApp(command, async (app) => {
        const removed = await app.teardown(sinks.length > 0 ? sinks : undefined);
        console.log(removed.map((what) => `Removed ${what}.`).join('\n') || 'There was nothing to remove.');
      }),
    );

  program
    .command('demo')
    .description('run a throwaway shop, end to end')
    .option('--kafka', 'add a throwaway Kafka, for the changes and the outbox')
    .option('--redis', 'add a throwaway Redis, as a cache')
    .option('--search', 'add a throwaway OpenSearch')
    .option('--stay', 'keep trading until interrupted, as it does on a terminal')
    .action(async ({ stay, ...extras }: { stay?: boolean; kafka?: boolean; redis?: boolean; search?: boolean }) => {
      const { runDemo } = await import('../app/demo/index.ts');
      const isWatched = !!process.stdout.isTTY;
      const pace = { pauseMs: isWatched ? 700 : 0, stays: stay ?? isWatched, signal: stopGently() };
      process.exitCode = await runDemo({ main: process.argv[1]!, print: console.log, ...extras, ...pace });
    });
}
