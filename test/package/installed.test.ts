import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { installProgram, runProgram } from '../../src/app/demo/install.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { sharedRedis } from '../servers/redis.ts';
import { foldByKey, postgresDatabase, readTopic, startNode, temporaryFolder, uniqueName } from '../support/index.ts';
import { blocks, pagesWith, ROOT } from './pages.ts';

const ORDERS = `create table orders (id bigint primary key, status text); insert into orders values (1, 'new')`;
// The example in that one is a test, and runs as one.
const PAGES = pagesWith('ts|js').filter((page) => page !== 'docs/testing.md');

const MAIN_JOB = `
  import { readConfig, tailrace, type Config } from 'tailrace';
  import { outbox } from 'tailrace/outbox';
  void readConfig('tailrace.yaml').then((config: Config) => tailrace(config).run({ once: true }));
  console.log(typeof outbox);`;

/** What a page's fragments leave to the reader. */
const CONTEXTS: Record<string, string> = {
  'docs/outbox.md': `const deliveryId = 'delivery 1';`,
  'docs/sagas.md': `
    import pg from 'pg';
    import { event, fromPg, outbox, Refusal } from 'tailrace/outbox';
    const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
    const box = outbox(fromPg(pool));
    await box.migrate();
    const tx = await pool.connect();
    await tx.query('BEGIN');
    const order = { orderId: 'A1', cents: 2500 };
    const about = (type: string) => event(type, { schema: z.object({ orderId: z.string() }), key: null });
    const [StockReserved, PaymentTaken, PaymentDeclined] = [about('a.b'), about('a.c'), about('a.d')];
    const charge = async (_tx: pg.PoolClient, _order: { orderId: string }) => 7;
    const confirm = (_tx: pg.PoolClient, _id: string) => {};
    const cancel = (_tx: pg.PoolClient, _id: string, _reason: string) => {};`,
};

const moduleOf = (page: string) => page.replaceAll(/\W/g, '_');

/** A page's examples as one program. Later ones still need the pool of the first, so it is left to the exit. */
function programOf(page: string) {
  const examples = blocks(page, 'ts|js').join('\n');
  if (!CONTEXTS[page]) return examples;
  return `${CONTEXTS[page]}\n${examples.replaceAll('await pool.end();', '')}\nprocess.exit();`;
}

const npm = (cwd: string, ...args: string[]) =>
  runProgram('npm', [...args, '--prefer-offline', '--no-audit', '--no-fund', '--loglevel=error'], cwd);

/** Installs the packages, and compiles the files strictly, the packages' own declarations included. */
async function project(packages: string[], files: Record<string, string> = {}) {
  const folder = temporaryFolder();
  const sources = { 'imported.mts': MAIN_JOB, 'required.cts': MAIN_JOB, ...files };
  for (const [name, text] of Object.entries({ 'package.json': '{ "private": true }', ...sources }))
    writeFileSync(join(folder, name), text);
  await npm(folder, 'install', '@types/node@20', ...packages);
  const options = '--strict --module nodenext --target es2022 --lib es2023,esnext.disposable --types node'.split(' ');
  await runProgram(join(ROOT, 'node_modules/.bin/tsc'), [...options, ...Object.keys(sources)], folder).catch(
    (error) => {
      throw new Error(error.stdout);
    },
  );
  return folder;
}

async function fromArchive() {
  const archives = temporaryFolder();
  // The tests have built it, and other tests are running that build.
  const printed = await npm(ROOT, 'pack', '--ignore-scripts', '--pack-destination', archives);
  const archive = join(archives, printed.trim().split('\n').at(-1)!);
  const examples = Object.fromEntries(PAGES.map((page) => [`${moduleOf(page)}.mts`, programOf(page)]));
  return project([archive, '@types/pg@8', 'pg@8', 'zod@4', '@redis/client@5'], examples);
}

async function fromGit() {
  const repository = await runProgram('git', ['rev-parse', '--path-format=absolute', '--git-common-dir'], ROOT);
  const commit = await runProgram('git', ['rev-parse', 'HEAD'], ROOT);
  const bare = temporaryFolder();
  await runProgram('git', ['clone', '--quiet', '--bare', repository.trim(), bare]);
  return project([`git+file://${bare}#${commit.trim()}`]);
}

const nodeProgram = async (major: number) =>
  process.versions.node.startsWith(`${major}.`)
    ? process.execPath
    : installProgram('node', { conda: `nodejs=${major}` });

const folders = { 'its archive': '', 'a git URL': '' };
beforeAll(async () => {
  [folders['its archive'], folders['a git URL']] = await Promise.all([fromArchive(), fromGit()]);
}, 360_000);

describe.each(['its archive', 'a git URL'] as const)('installed from %s', (origin) => {
  test.each([20, 24])('the command, import and require each do the main job on Node %i', async (major) => {
    const [db, { brokers }, node] = await Promise.all([postgresDatabase(ORDERS), sharedKafka(), nodeProgram(major)]);
    const [folder, name] = [folders[origin], uniqueName('installed')];
    writeFileSync(
      join(folder, 'tailrace.yaml'),
      JSON.stringify({ name, source: { url: db.url }, sinks: { events: { type: 'kafka', brokers } } }),
    );
    // The first copies, and the others stream.
    const programs = [['node_modules/.bin/tailrace', 'run', '--once'], ['imported.mjs'], ['required.cjs']];
    for (const [round, program] of programs.entries()) {
      await db.sql(`insert into orders values (${round + 2}, 'paid')`);
      expect(await runProgram(node, program, folder)).toBe(round === 0 ? '' : 'function\n');
      expect(foldByKey(await readTopic(brokers, `${name}.public.orders`)).size).toBe(round + 2);
    }
  });
});

test("the build puts the config's JSON Schema in the package", () => {
  const text = readFileSync(join(folders['a git URL'], 'node_modules/tailrace/dist/tailrace.schema.json'), 'utf8');
  expect(JSON.parse(text)).toHaveProperty('properties.sinks');
});

test.each(PAGES)('the examples of %s compile and run', async (page) => {
  const [db, kafka, redis] = await Promise.all([postgresDatabase(ORDERS), sharedKafka(), sharedRedis()]);
  const env = { DATABASE_URL: db.url, KAFKA_BROKER: kafka.brokers[0]!, REDIS_URL: redis.url };
  const program = join(folders['its archive'], `${moduleOf(page)}.mjs`);
  const { code, stderr } = await startNode([program], { env, cwd: temporaryFolder() }).exited;
  expect(code, stderr).toBe(0);
});
