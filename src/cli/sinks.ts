import type { Command } from 'commander';
import type { Verification } from '../app/index.ts';
import { print, stopGently, withApp } from './invocation.ts';
import { printable } from './printable.ts';
import { withProgress } from './progress-bar.ts';

export function addSinkCommands(program: Command): void {
  program
    .command('verify [sink]')
    .description('compare a sink with the source, value by value; exit 1 if they differ')
    .option('--repair', 'send the rows that differ')
    .option('--json', 'print the report as JSON')
    .action((sink: string | undefined, { repair }: { repair?: boolean }, command: Command) =>
      withApp(command, async (app) => {
        const results = await app.verify(sink, { repair, signal: stopGently() });
        print(command, results, describe);
        if (Object.values(results).some(({ equal, repaired }) => !equal && !repaired)) process.exitCode = 1;
      }),
    );

  program
    .command('backfill <sink> [tables...]')
    .description('copy again, beside the stream')
    .option('--rebuild', 'search: fill new indexes, then swap the aliases')
    .action((sink: string, tables: string[], { rebuild }: { rebuild?: boolean }, command: Command) =>
      withApp(command, (app) => withProgress(app, () => app.backfill(sink, tables, { rebuild, signal: stopGently() }))),
    );

  program
    .command('wait [sink]')
    .description('return when all that is committed now has arrived')
    .action((sink: string | undefined, _: unknown, command: Command) => withApp(command, (app) => app.wait(sink)));
}

function describe(results: Record<string, Verification>): string {
  const lines = Object.entries(results).flatMap(([sink, { tables, repaired }]) =>
    tables.flatMap(({ table, rows, examples, unknown, ...counts }) => {
      const faults = Object.entries(counts).flatMap(([kind, count]) => (count > 0 ? [`${count} ${kind}`] : []));
      const verdict = faults.length > 0 ? `${faults.join(', ')}${repaired ? '; repaired' : ''}` : 'equal';
      const doubt = unknown > 0 ? `; ${unknown} unknown, as retention may have removed them` : '';
      return [
        `${sink} ${table}: ${rows.toLocaleString('en')} ${rows === 1 ? 'row' : 'rows'}, ${verdict}${doubt}`,
        ...examples.map(({ kind, key, columns }) =>
          `  ${kind} ${JSON.stringify(key).slice(1, -1)} ${columns.join(', ')}`.trimEnd(),
        ),
      ];
    }),
  );
  return printable(lines.join('\n')) || 'No sink holds rows to compare.';
}
