import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { checkConfig } from '../../src/app/check-config.ts';
import { installProgram, runProgram } from '../../src/app/demo/install.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { sharedRedis } from '../servers/redis.ts';
import { foldByKey, postgresDatabase, readTopic, startNode, temporaryFolder, uniqueName } from '../support/index.ts';

const ROOT = resolve(import.meta.dirname, '../..');
const ORDERS = `create table orders (id bigint primary key, status text); insert into orders values (1, 'new')`;
const PAGES = ['README.md', ...readdirSync(join(ROOT, 'docs')).map((page) => `docs/${page}`)].filter(
  (page) => page.endsWith('.md') && page !== 'docs/testing.md',
);

const blocks = (page: string, language: string) =>
  [...readFileSync(join(ROOT, page), 'utf8').matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms'))].map(
    (match) => match[1]!,
  );

const npm = (cwd: string, ...args: string[]) =>
  runProgram('npm', [...args, '--prefer-offline', '--loglevel=error'], cwd);

async function project(...packages: string[]) {
  const folder = temporaryFolder();
  writeFileSync(join(folder, 'package.json'), '{ "private": true }');
  await npm(folder, 'install', ...packages);
  return folder;
}

/** Compiles strictly, the package's own declarations included. */
async function compile(folder: string, files: Record<string, string>) {
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  const options = '--strict --module nodenext --target es2022 --lib es2023,esnext.disposable --types node'.split(' ');
  await runProgram(join(ROOT, 'node_modules/.bin/tsc'), [...options, ...Object.keys(files)], folder).catch((error) => {
    throw new Error(error.stdout);
  });
}

async function expectMainJob(node: string, folder: string) {
  const [db, { brokers }] = await Promise.all([postgresDatabase(ORDERS), sharedKafka()]);
  const name = uniqueName('installed');
  writeFileSync(
    join(folder, 'tailrace.yaml'),
    JSON.stringify({ name, source: { url: db.url }, sinks: { events: { type: 'kafka', brokers } } }),
  );
  const runOnce = () => runProgram(node, ['node_modules/.bin/tailrace', 'run', '--once'], folder);
  await runOnce();
  await db.sql(`insert into orders select n, 'paid' from generate_series(2, 100) n`);
  await runOnce();
  expect(foldByKey(await readTopic(brokers, `${name}.public.orders`)).size).toBe(100);
}

describe('installed from its archive', () => {
  let folder: string;
  beforeAll(async () => {
    const archives = temporaryFolder();
    // The tests have built it, and other tests are running that build.
    const archive = (await npm(ROOT, 'pack', '--ignore-scripts', '--pack-destination', archives))
      .trim()
      .split('\n')
      .at(-1)!;
    folder = await project(
      join(archives, archive),
      '@types/node@20',
      '@types/pg@8',
      'pg@8',
      'zod@4',
      '@redis/client@5',
    );
    const use = `const config: Config = { name: 'shop', source: { url: 'postgres://localhost/shop' } };
      console.log(tailrace(config).config.name, typeof outbox);`;
    const text = `import { tailrace, type Config } from 'tailrace'; import { outbox } from 'tailrace/outbox'; ${use}`;
    await compile(folder, { 'imported.mts': text, 'required.cts': text });
  });

  test.each(['this', 'a current'])('the command and the library work on %s Node', async (which) => {
    const node = which === 'this' ? process.execPath : await installProgram('node', { conda: 'nodejs=24' });
    for (const file of ['imported.mjs', 'required.cjs'])
      expect(await runProgram(node, [file], folder)).toBe('shop function\n');
    await expectMainJob(node, folder);
  });

  test.each(PAGES.filter((page) => blocks(page, 'ts').length > 0))(
    'the examples of %s compile and run',
    async (page) => {
      const name = page.replaceAll(/\W/g, '_');
      await compile(folder, { [`${name}.mts`]: blocks(page, 'ts').join('\n') });
      const [db, kafka, redis] = await Promise.all([postgresDatabase(ORDERS), sharedKafka(), sharedRedis()]);
      const env = { DATABASE_URL: db.url, KAFKA_BROKER: kafka.brokers[0]!, REDIS_URL: redis.url };
      const { code, stderr } = await startNode([join(folder, `${name}.mjs`)], { env, cwd: temporaryFolder() }).exited;
      expect(code, stderr).toBe(0);
    },
  );
});

test('installed from a git URL, the command runs its main job', async () => {
  const repository = await runProgram('git', ['rev-parse', '--absolute-git-dir'], ROOT);
  const commit = await runProgram('git', ['rev-parse', 'HEAD'], ROOT);
  const bare = temporaryFolder();
  await runProgram('git', ['clone', '--quiet', '--bare', repository.trim(), bare]);
  const folder = await project(`git+file://${bare}#${commit.trim()}`);
  await expectMainJob(process.execPath, folder);
  expect(
    JSON.parse(readFileSync(join(folder, 'node_modules/tailrace/dist/tailrace.schema.json'), 'utf8')),
  ).toHaveProperty('properties.sinks');
});

test('the configs in the docs are valid', () => {
  const configs = PAGES.flatMap((page) => blocks(page, 'yaml').filter((text) => /^(name|sinks|outbox):/m.test(text)));
  expect(configs.length).toBeGreaterThan(5);
  for (const text of configs) {
    const config = {
      name: 'shop',
      source: { url: 'postgres://localhost/shop' },
      ...parse(text.replaceAll(/\$\{\w+\}/g, 'secret')),
    };
    expect(() => checkConfig(config), text).not.toThrow();
  }
});
