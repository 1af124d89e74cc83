#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { explain, hasCode, TailraceError } from '../app/index.ts';
import { addImportCommand } from './import.ts';
import { stopping } from './invocation.ts';
import { addOutboxCommands } from './outbox.ts';
import { addOperationsCommands } from './operations.ts';
import { addSetupCommands } from './setup.ts';
import { addSinkCommands } from './sinks.ts';
import { addStreamCommands } from './stream.ts';
import { tuneV8 } from './tune-v8.ts';

// Node 20 lacks this. pg then makes a `Response` to learn where it is running, which loads all of `fetch`.
if (!('navigator' in globalThis)) Object.assign(globalThis, { navigator: { userAgent: 'Node.js/20' } });
tuneV8();

const { version, description } = createRequire(import.meta.url)('../../package.json') as Record<string, string>;

const program = new Command('tailrace')
  .description(description!)
  .version(version!)
  .option('-c, --config <file>', 'the config', 'tailrace.yaml')
  .configureHelp({ showGlobalOptions: true })
  .exitOverride();
addStreamCommands(program);
addOperationsCommands(program);
addSinkCommands(program);
addOutboxCommands(program);
addSetupCommands(program);
addImportCommand(program);

// A closed pipe is noticed by whoever writes to it.
process.stdout.on('error', () => {});

try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = report(error);
}
// A server that has gone silent must not keep the process alive, once the output is out.
process.stdout.write('', () => process.stderr.write('', () => process.exit()));

function report(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  if (error === stopping.reason) console.error('Interrupted.');
  else console.error(error instanceof TailraceError ? explain(error) : error instanceof Error ? error.stack : error);
  return hasCode(error, 'config', 'usage') ? 2 : 1;
}
