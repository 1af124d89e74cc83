import type { Command } from 'commander';
import type { ImportFiles } from '../app/import/index.ts';

export function addImportCommand(program: Command): void {
  program
    .command('import <connector>')
    .description('print the config that stands in for a Debezium connector')
    .option('--worker <file>', "the Connect worker's settings, for brokers and converters")
    .option('--offsets <file>', "the reply to Connect's GET /connectors/NAME/offsets")
    .option('--fresh', 'start as a new connector would, in place of taking over')
    .action(async (connector: string, files: Omit<ImportFiles, 'connector'>) => {
      const { importConnector } = await import('../app/import/index.ts');
      process.stdout.write(await importConnector({ connector, ...files }));
    });
}
