import { readdirSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { Command, InvalidArgumentError } from 'commander';
import { Bench, type BenchOptions, type Suite } from './shared/bench.ts';

function positive(text: string) {
  if (!(Number(text) > 0)) throw new InvalidArgumentError('It must be a number above zero.');
  return Number(text);
}

const command = new Command('npm run bench --')
  .argument('[suite...]', 'the suites to run (default: all)')
  .option('--list', 'list the suites, with their scenarios and engines')
  .option('--only <scenario...>', 'run only these scenarios')
  .option('--engine <engine...>', 'run only these engines')
  .option('--runs <count>', 'take the median of this many runs (default: 3)', positive)
  .option('--scale <factor>', 'multiply the number of rows', positive)
  .option('--quick', 'one small run, to see that it works')
  .option('--profile', 'write a CPU profile of each Tailrace process to .tailrace/profiles')
  .parse();
const options = command.opts<BenchOptions & { list?: boolean }>();

function requireKnown(kind: string, asked: string[] = [], known: string[]) {
  const unknown = asked.find((name) => !known.includes(name));
  if (unknown) command.error(`There is no ${kind} ${unknown}. Choose from: ${[...new Set(known)].join(', ')}.`);
}

const files = readdirSync(import.meta.dirname).filter((file) => file.endsWith('.ts') && file !== 'main.ts');
const names = files.map((file) => file.slice(0, -'.ts'.length));
requireKnown('suite', command.args, names);
const suites: (Suite & { name: string })[] = [];
for (const name of command.args.length > 0 ? command.args : names) {
  const suite: Suite | undefined = (await import(`./${name}.ts`)).default;
  if (suite) suites.push({ ...suite, name });
}
requireKnown(
  'scenario',
  options.only,
  suites.flatMap((suite) => suite.scenarios),
);
requireKnown(
  'engine',
  options.engine,
  suites.flatMap((suite) => suite.engines),
);

if (options.list) {
  for (const { name, scenarios, engines } of suites) {
    console.log(`${name}\n  scenarios: ${scenarios.join(' ')}\n  engines:   ${engines.join(' ')}`);
  }
} else {
  console.log(`${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.versions.node}`);
  for (const suite of suites) await runSuite(suite);
}

async function runSuite(suite: Suite & { name: string }) {
  const bench = new Bench(suite, options);
  if (bench.scenarios.length === 0 || bench.engines.length === 0) return;
  console.log(`\n## ${suite.name}\n`);
  try {
    await suite.run(bench);
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
  }
  await bench.close();
  console.log(`\n${bench.table()}`);
}
