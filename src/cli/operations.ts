import { InvalidArgumentError, type Command } from 'commander';
import type { Tailrace } from '../app/index.ts';
import { configFile, configOf, print } from './invocation.ts';
import { describeDiagnoses, describeStatus } from './operations-text.ts';

export function addOperationsCommands(program: Command): void {
  program
    .command('init <url>')
    .description('write a commented config from the database')
    .action(async (url: string, _: unknown, command: Command) => {
      const { init } = await import('../app/init.ts');
      const { tables, leftOut, variables } = await init(url, configFile(command));
      console.log(`Wrote ${configFile(command)}. Tables: ${tables} ready, ${leftOut} left out.`);
      const steps = [...variables.map((name) => `set ${name}`), 'uncomment a sink', 'run "tailrace doctor"'];
      console.log(`Next: ${steps.join(', ')}.`);
    });

  program
    .command('schema')
    .description("print the config's JSON Schema, for editors")
    .action(async () => {
      const { configJsonSchema } = await import('../app/config-schema.ts');
      console.log(JSON.stringify(configJsonSchema(), null, 2));
    });

  program
    .command('doctor')
    .description('check the source, the sinks and the outbox, and print the fix for each fault; exit 1 if there is one')
    .option('--json', 'print the report as JSON')
    .action(async (_: unknown, command: Command) => {
      const { doctor } = await import('../app/doctor/index.ts');
      const diagnoses = await doctor(await configOf(command));
      print(command, diagnoses, describeDiagnoses);
      if (diagnoses.some(({ findings }) => findings.some(({ level }) => level === 'fault'))) process.exitCode = 1;
    });

  program
    .command('status')
    .description('show lag, retained WAL, backfills, and pending and dead events; exit 1 if something needs a person')
    .option('--max-lag <seconds>', 'more lag than this needs a person (default: 60)', seconds)
    .option('--json', 'print the report as JSON')
    .action(async ({ maxLag }: { maxLag?: number }, command: Command) => {
      const { status } = await import('../app/status/index.ts');
      const report = await status(await configOf(command), maxLag);
      print(command, report, describeStatus);
      if (!report.ok) process.exitCode = 1;
    });
}

export interface ListenOptions {
  readonly listen?: string;
  readonly allowHost?: string[];
}

/** Warns of the source's risks, and with `--listen` serves the console, while `run` runs. */
export async function withOperations(app: Tailrace, options: ListenOptions, run: () => Promise<void>): Promise<void> {
  const runAndWarn = (): Promise<void> => {
    // Advice must neither hold up a run's end nor cause it.
    import('../app/doctor/index.ts').then(({ logRisks }) => logRisks(app.config, app.log)).catch(() => {});
    return run();
  };
  if (options.listen === undefined) return runAndWarn();
  const { serveConsole } = await import('../console/server.ts');
  const settings = { listen: options.listen, hosts: options.allowHost ?? [], token: process.env.TAILRACE_TOKEN };
  return serveConsole(app, settings, runAndWarn);
}

function seconds(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('It must be a number above zero.');
}
