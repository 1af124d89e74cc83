import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../support/index.ts';

/** Lints these files under the project's rules, and lists each fault as `path rule`. */
function lint(files: Record<string, string>) {
  const cwd = temporaryFolder();
  for (const name of ['.oxlintrc.json', 'tsconfig.json', 'package.json']) cpSync(name, join(cwd, name));
  symlinkSync(resolve('node_modules'), join(cwd, 'node_modules'));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), text);
  }
  const { stdout } = spawnSync('node_modules/.bin/oxlint', ['--type-aware', '--format=json', 'src'], { cwd });
  return JSON.parse(String(stdout)).diagnostics.map(({ filename, code }) => `${filename} ${/\((.*)\)/.exec(code)![1]}`);
}

test('imports run one way between the folders', () => {
  const allowed = {
    'src/index.ts': './sinks/kafka/sink.ts',
    'src/app/a.ts': '../sinks/kafka/sink.ts',
    'src/cli/a.ts': '../app/a.ts',
    'src/sinks/redis/a.ts': '../../formats/a.ts',
  };
  const forbidden = {
    'src/change/b.ts': '../pipeline/a.ts',
    'src/pipeline/b.ts': '../clients/a.ts',
    'src/formats/json/b.ts': '../../clients/a.ts',
    'src/sources/mysql/b.ts': '../postgres/a.ts',
    'src/sinks/redis/b.ts': '../../pipeline/a.ts',
    'src/outbox/b.ts': '../sinks/kafka/sink.ts',
    'src/app/b.ts': '../cli/a.ts',
    'src/cli/b.ts': '../sinks/kafka/sink.ts',
  };
  const files = Object.entries({ ...allowed, ...forbidden }).map(([path, to]) => [path, `export { x } from '${to}';`]);
  const expected = Object.keys(forbidden).map((path) => `${path} no-restricted-imports`);
  expect(lint(Object.fromEntries(files)).sort()).toEqual(expected.sort());
});

test('a lost await, an any and a missing return type are refused', () => {
  const faults = lint({
    'src/a.ts': 'export function save(write: () => Promise<void>): void { write(); }',
    'src/b.ts': 'export function save(writes: (() => Promise<void>)[]): void { writes.forEach(async (w) => w()); }',
    'src/c.ts': 'export type Row = any;',
    'src/d.ts': 'export function one() { return 1; }',
  });
  expect(faults.sort()).toEqual([
    'src/a.ts no-floating-promises',
    'src/b.ts no-misused-promises',
    'src/c.ts no-explicit-any',
    'src/d.ts explicit-function-return-type',
  ]);
});
