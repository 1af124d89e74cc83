import { appendFileSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Command, InvalidArgumentError } from 'commander';
import { kcatProgram } from '../test/servers/kafka.ts';
import { runCampaign, type Outcome } from './campaign.ts';
import { findingLines, summary } from './report.ts';
import { SCENARIOS, SOURCES, TARGETS } from './scenarios.ts';

function count(text: string): number {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

function scenarios(text: string, earlier: string[]): string[] {
  const [source = '', targets = ''] = text.split(':');
  if (source in SOURCES && targets.split(',').every((name) => name in TARGETS)) {
    return earlier === SCENARIOS ? [text] : [...earlier, text];
  }
  const [sources, names] = [SOURCES, TARGETS].map((known) => Object.keys(known).join(', '));
  throw new InvalidArgumentError(`It must be one of ${sources}, a colon, and some of ${names}.`);
}

const options = new Command('npm run chaos --')
  .option('--seed <text>', 'decides the workload and the faults', String(Date.now() % 1e6))
  .option('--faults <count>', 'how many, shared among the scenarios', count, 1000)
  .option('--scenario <source:targets...>', 'such as mysql:kafka,cache', scenarios, SCENARIOS)
  .option('--seconds <count>', "ends each scenario's faults after this long", count, Infinity)
  .option('--patience <seconds>', 'how long the sinks get to catch up after a round', count, 180)
  .option('--dist <folder>', 'the build to run', fileURLToPath(new URL('../dist', import.meta.url)))
  .option('--record <file>', 'adds the outcomes to this file, and sums up all that it holds')
  .parse()
  .opts<{
    seed: string;
    faults: number;
    scenario: string[];
    seconds: number;
    patience: number;
    dist: string;
    record?: string;
  }>();

await kcatProgram();
let outcomes: Outcome[] = [];
const faults = Math.ceil(options.faults / options.scenario.length);
for (const scenario of faults > 0 ? options.scenario : []) {
  console.error(`${scenario}, with seed ${options.seed}`);
  const outcome = await runCampaign({ ...options, scenario, faults, dist: resolve(options.dist) });
  outcomes.push(outcome);
  for (const line of findingLines(outcome)) console.log(line);
  if (options.record) appendFileSync(options.record, `${JSON.stringify(outcome)}\n`);
}
if (options.record) {
  const lines = readFileSync(options.record, 'utf8').split('\n').filter(Boolean);
  outcomes = lines.map((line) => JSON.parse(line));
}
console.log(summary(outcomes));
// A scenario that was given up may have left polls behind.
process.exit(outcomes.some(({ findings }) => findings.length > 0) ? 1 : 0);
