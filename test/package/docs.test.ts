import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Command } from 'commander';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { checkConfig } from '../../src/app/check-config.ts';
import { runProgram } from '../../src/app/demo/install.ts';
import { addImportCommand } from '../../src/cli/import.ts';
import { addOperationsCommands } from '../../src/cli/operations.ts';
import { addOutboxCommands } from '../../src/cli/outbox.ts';
import { addSetupCommands } from '../../src/cli/setup.ts';
import { addSinkCommands } from '../../src/cli/sinks.ts';
import { addStreamCommands } from '../../src/cli/stream.ts';
import { tailrace as library } from '../../src/index.ts';
import { migrationSql } from '../../src/outbox/index.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { promtoolProgram } from '../servers/promtool.ts';
import { warehouse } from '../sinks/warehouse-target.ts';
import {
  cleanUp,
  mysqlDatabase,
  postgresDatabase,
  readTopic,
  startTailrace,
  tailrace,
  temporaryFolder,
  uniqueName,
} from '../support/index.ts';
import { blocks, PAGES, pagesWith, ROOT } from './pages.ts';

const SHOP = `
  create table orders (id bigint primary key, status text); insert into orders values (7, 'new');
  create table categories (id int primary key, name text, active boolean);
  create table products (id int primary key, name text, category_id int, published boolean);
  create table reviews (id int primary key, product_id int, stars int)`;
const KAFKA = { type: 'kafka', brokers: ['localhost:9092'] };

const everyBlock = (languages: string) => PAGES.flatMap((page) => blocks(page, languages));
const isPrometheus = (text: string) => text.includes('scrape_configs');

/** The config around a fragment, by the fragment's first key. */
function wholeConfig(fragment: Record<string, unknown>) {
  const [key = ''] = Object.keys(fragment);
  if (key === 'events') return { sinks: fragment };
  if (key === 'indexes') return { sinks: { out: { type: 'elasticsearch', url: 'http://localhost', ...fragment } } };
  return /^(name|source|sinks|outbox)$/.test(key) ? fragment : { sinks: { out: { ...KAFKA, ...fragment } } };
}

test('every config, and every fragment of one, is valid', () => {
  // A block may give several forms of one key.
  const texts = everyBlock('yaml').flatMap((text) => (isPrometheus(text) ? [] : text.split(/^(?=tls:|sasl:)/m)));
  expect(texts.length).toBeGreaterThan(15);
  for (const text of texts) {
    const given = wholeConfig(parse(text.replaceAll(/\$\{\w+\}/g, 'secret')));
    const config = { name: 'shop', source: { url: 'postgres://localhost/shop' }, ...given };
    expect(() => checkConfig(config), text).not.toThrow();
  }
});

test('the JSON is valid, and promtool takes the config for Prometheus', async () => {
  for (const text of everyBlock('json')) expect(() => JSON.parse(text), text).not.toThrow();
  const file = join(temporaryFolder(), 'prometheus.yaml');
  writeFileSync(file, everyBlock('yaml').find(isPrometheus)!);
  expect(await runProgram(await promtoolProgram(), ['check', 'config', '--syntax-only', file])).toContain('SUCCESS');
});

/** Stops short of the command's action. */
function parseCommand(line: string) {
  const program = new Command().exitOverride().configureOutput({ writeErr: () => {} });
  const adders = [addImportCommand, addOperationsCommands, addOutboxCommands, addSetupCommands, addSinkCommands];
  for (const add of [...adders, addStreamCommands]) add(program);
  program.hook('preAction', () => {
    throw new Error('Accepted.');
  });
  program.parse(line.replaceAll(/[[\]]/g, '').trim().split(/ +/), { from: 'user' });
}

test('the shell examples use only commands, options, scripts and files that exist', () => {
  const shell = everyBlock('sh|console').join('\n').replaceAll(/#.*/g, '');
  const all = (pattern: RegExp) => Array.from(shell.matchAll(pattern), (match) => match[1]!);
  const commands = all(/(?:^|npx |\$ |=\S* )tailrace ([^|>\n]+)/gm);
  expect(commands.length).toBeGreaterThan(12);
  for (const line of commands) expect(() => parseCommand(line), line).toThrow('Accepted.');
  const { scripts } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  expect(Object.keys(scripts)).toEqual(expect.arrayContaining(all(/npm (?:run |(?=start|test))(\w+)/g)));
  expect(all(/npx (?:tsx|vitest run) (\S+)/g).filter((path) => !existsSync(join(ROOT, path)))).toEqual([]);
});

test('every link leads to a file, and to a heading in it', () => {
  const textOf = (path: string) => readFileSync(path, 'utf8').replaceAll(/^```.*?^```/gms, '');
  const anchorOf = (heading: string) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  const anchorsOf = (path: string) => Array.from(textOf(path).matchAll(/^#+ (.*)/gm), (match) => anchorOf(match[1]!));
  const broken = PAGES.flatMap((page) =>
    [...textOf(join(ROOT, page)).matchAll(/\]\((?!http)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, file, anchor]) => {
      const path = file ? join(ROOT, dirname(page), file) : join(ROOT, page);
      return existsSync(path) && (!anchor || anchorsOf(path).includes(anchor)) ? [] : `${page} ${link}`;
    }),
  );
  expect(broken).toEqual([]);
});

test("the README's config passes doctor, runs and verifies", async () => {
  const [source, reports, { brokers }] = await Promise.all([postgresDatabase(SHOP), postgresDatabase(), sharedKafka()]);
  const config = blocks('README.md', 'yaml')[0]!
    .replace('name: shop', `name: ${uniqueName('shop')}`)
    .replace('postgres://app@localhost/shop', source.url)
    .replace('postgres://localhost/reports', reports.url)
    .replace('localhost:9092', brokers.join());
  expect(config).not.toContain('localhost');
  expect(await tailrace(['doctor'], config)).toMatchObject({ code: 0 });
  await startTailrace(['run', '--listen', '127.0.0.1:0'], config).printed(/Streaming.*Streaming/s);
  const { code, stdout } = await tailrace(['verify'], config);
  expect([code, stdout.match(/orders: 1 row, equal/g)?.length]).toEqual([0, 2]);
});

const runOnPostgres = async (sql: string) => (await postgresDatabase(SHOP)).sql(sql);

/** Runs a page's SQL, with names that are ours alone. */
const SQL_RUNNERS: Record<string, (sql: string) => Promise<unknown>> = {
  'docs/cache.md': runOnPostgres,
  'docs/search.md': runOnPostgres,
  // The tests of doctor run the ALTER SYSTEM, on a server of their own.
  'docs/postgres.md': (sql) =>
    runOnPostgres(`BEGIN; ${sql.replace(/^ALTER SYSTEM.*/m, '').replace('tailrace', uniqueName())} ROLLBACK`),
  async 'docs/mysql.md'(sql) {
    const [db, user] = [await mysqlDatabase('create table audit_log (line text)'), uniqueName()];
    await db.sql(`create user ${user}`);
    cleanUp(() => db.sql(`drop user ${user}`));
    await db.sql(sql.replaceAll('TO tailrace', `TO ${user}`).replaceAll('shop.', `${db.name}.`));
  },
  async 'docs/outbox.md'(sql) {
    const [postgres, mysql] = await Promise.all([postgresDatabase(migrationSql('postgresql')), mysqlDatabase()]);
    await mysql.sql(
      migrationSql('mysql', mysql.name)
        .replaceAll(/^DELIMITER .*/gm, '')
        .replaceAll('//', ';'),
    );
    await postgres.sql(/^SELECT.*/m.exec(sql)![0]);
    await mysql.sql(`BEGIN; ${/^CALL.*?;/m.exec(sql)![0].replace('tailrace.', '')} COMMIT`);
    const count = 'select count(*) from';
    expect([await postgres.value(`${count} tailrace.outbox`), await mysql.value(`${count} outbox`)]).toEqual([
      '1',
      '1',
    ]);
  },
  async 'docs/warehouse.md'(sql) {
    const [{ url }, { sink, select }] = await Promise.all([postgresDatabase(SHOP), warehouse()]);
    const sinks = { out: { ...sink, type: 'clickhouse', history: true } as const };
    await library({ name: uniqueName(), source: { url, tables: ['orders'] }, sinks }).run({ once: true });
    expect(await select(sql.replace('FROM ', 'FROM db.'))).toMatchObject([{ status: 'new' }]);
  },
};

test.each(pagesWith('sql'))('the SQL of %s runs', async (page) => {
  expect(SQL_RUNNERS).toHaveProperty([page]);
  await SQL_RUNNERS[page]!(blocks(page, 'sql').join(''));
});

test('a row reaches its topic', async () => {
  const db = await postgresDatabase('create table orders (id int primary key); insert into orders values (1)');
  const { brokers } = await sharedKafka();
  const name = uniqueName();
  const config = { name, source: { url: db.url, tables: ['orders'] }, sinks: { events: { type: 'kafka', brokers } } };

  expect(await tailrace(['run', '--once'], config)).toMatchObject({ code: 0 });
  expect(await readTopic(brokers, `${name}.public.orders`)).toMatchObject([{ key: '{"id":1}' }]);
});

test('the example of a test is the one above', () => {
  expect(readFileSync(import.meta.filename, 'utf8')).toContain(blocks('docs/testing.md', 'ts')[0]);
});
