import { writeFile } from 'node:fs/promises';
import { dirname, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import { explain, messageOf, TailraceError } from '../change/error.ts';
import type { Candidate } from '../change/finding.ts';
import { silentLogger } from '../change/logger.ts';
import { qualifiedName } from '../change/table.ts';
import { checkConfig } from './check-config.ts';
import { loadExaminer } from './doctor/examiners.ts';
import { contextOf } from './flows.ts';
import { sourceKind } from './source-kind.ts';

/** The build writes it. */
const SCHEMA = fileURLToPath(new URL('../tailrace.schema.json', import.meta.url));
/** More tables than this are named by their schemas. */
const MAX_LISTED = 30;
const SENSITIVE = /passw|secret|token|api_?key|private_?key|ssn|card_?number/i;

/** Writes a commented config for the database at `url`. Returns the environment variables that it reads. */
export async function init(
  url: string,
  file: string,
): Promise<{ tables: number; leftOut: number; variables: string[] }> {
  const config = checkConfig({ name: 'init', source: { url } }, () => 'init');
  if (sourceKind(url) === 'kafka')
    throw new TailraceError('usage', 'init reads a database: give it a postgres:// or mysql:// URL.');
  const { listTables } = await loadExaminer(url);
  const candidates = await listTables(config.source, contextOf(config, 'init', undefined, silentLogger));
  const ready = candidates.filter(({ faults }) => faults.length === 0);
  const { address, variables } = withoutSecrets(url);
  const name = nameOf(candidates[0]?.table.database ?? decodeURIComponent(new URL(url).pathname));

  const text = [
    `# yaml-language-server: $schema=${relative(dirname(file), SCHEMA)}`,
    `name: ${scalar(name)} # starts the names of topics, slots and checkpoints`,
    'source:',
    ...(variables.length > 0
      ? [`  # Set ${variables.join(' and ')} in the environment, percent-encoded as in any URL.`]
      : []),
    `  url: ${JSON.stringify(address)}`,
    ...tableLines(candidates, ready),
    ...sensitiveLines(ready),
    '',
    '# Uncomment "sinks:" and the ones that you want. Then run "tailrace doctor" and "tailrace run".',
    '# sinks:',
    '#   events: { type: kafka, brokers: [localhost:9092] }',
    '#   replica: { type: postgres, url: "postgres://localhost/reports" }',
    '#   search: { type: elasticsearch, url: "http://localhost:9200" }',
    '#   warehouse: { type: clickhouse, url: "http://localhost:8123/analytics" }',
    ...cacheExample(ready),
    '',
  ].join('\n');
  await writeFile(file, text, { flag: 'wx' }).catch((cause: NodeJS.ErrnoException) => {
    const message = cause.code === 'EEXIST' ? `${file} is there already.` : `Cannot write ${file}: ${messageOf(cause)}`;
    throw new TailraceError('usage', message, { remedy: 'Name another file with -c FILE.' });
  });
  return { tables: ready.length, leftOut: candidates.length - ready.length, variables };
}

function nameOf(database: string): string {
  const name = database
    .toLowerCase()
    .replaceAll(/[^a-z\d]+/g, '_')
    .replaceAll(/^_|_$/g, '');
  return name.slice(0, 40) || 'app';
}

function withoutSecrets(url: string): { address: string; variables: string[] } {
  const parsed = new URL(url);
  const variables = new Set<string>();
  const read = (variable: string): string => (variables.add(variable), `__${variable}__`);
  if (parsed.password) parsed.password = read('DB_PASSWORD');
  for (const key of [...parsed.searchParams.keys()].filter((name) => /pass/i.test(name))) {
    parsed.searchParams.set(key, read(`DB_${key.toUpperCase().replaceAll(/\W/g, '')}`));
  }
  return { address: parsed.href.replaceAll(/__(DB_\w+?)__/g, '${$1}'), variables: [...variables] };
}

function* tableLines(all: readonly Candidate[], ready: readonly Candidate[]): Generator<string> {
  const listed = ready.length > 0 && ready.length <= MAX_LISTED;
  const patterns = ready.map(({ table }) => (listed ? qualifiedName(table) : `${table.schema}.*`));
  if (ready.length > 0) yield '  tables:';
  for (const pattern of new Set(patterns)) yield `    - ${scalar(pattern)}`;

  const faulty = all.filter(({ faults }) => faults.length > 0);
  if (!listed && faulty.length > 0) yield '  exclude_tables:';
  for (const { table, faults } of faulty) {
    yield* explain(faults[0])
      .split(/\p{Cc}/u)
      .map((line) => `    # ${line}`);
    yield `    ${listed ? '# ' : ''}- ${scalar(qualifiedName(table))}`;
  }
}

function* sensitiveLines(ready: readonly Candidate[]): Generator<string> {
  const columns = ready.flatMap(({ table }) =>
    table.columns
      .filter(({ name }, column) => SENSITIVE.test(name) && !table.key.includes(column))
      .map(({ name }) => scalar(`${qualifiedName(table)}.${name}`)),
  );
  if (columns.length === 0) return;
  yield '  # These look sensitive. Uncomment the line to keep them from every sink.';
  yield `  # exclude_columns: [${columns.join(', ')}]`;
}

function cacheExample(ready: readonly Candidate[]): string[] {
  const table = ready.find((candidate) => candidate.table.key.length === 1)?.table;
  if (!table) return [];
  const template = scalar(`${table.name}:{${table.columns[table.key[0]!]!.name}}`);
  return [
    `#   cache: { type: redis, url: "redis://localhost", keys: { ${scalar(qualifiedName(table))}: [${template}] } }`,
  ];
}

/** On one line, and read back as this very text, in a flow collection too. */
function scalar(text: string): string {
  return /^[\w.]+$/.test(text) ? stringify(text).trimEnd() : JSON.stringify(text.replaceAll('${', () => '$${'));
}
