import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { afterExit } from '../../src/app/demo/after-exit.ts';
import type { Bench } from '../shared/bench.ts';

const NEWLINE = 0x0a;

/** Starts a program that prints a line for each row. `script` is relative to this folder. */
export function startPrinter(bench: Bench, script: string, args: string[]) {
  const cwd = mkdtempSync(join(tmpdir(), 'tailrace-bench-'));
  const flags = bench.profile ? ['--cpu-prof', `--cpu-prof-dir=${resolve('.tailrace/profiles')}`] : [];
  const child = spawn(process.execPath, [...flags, join(import.meta.dirname, script), ...args], { cwd });
  child.once('exit', afterExit('kill -9 "$1"; rm -rf "$2"', String(child.pid), cwd));
  const closed = once(child, 'close').then(() => rmSync(cwd, { recursive: true }));
  bench.defer(() => (child.kill('SIGKILL'), closed));

  const chunks: Buffer[] = [];
  let [count, log] = [0, ''];
  child.stderr.on('data', (text) => (log += text));
  child.stdout.on('data', (chunk: Buffer) => {
    chunks.push(chunk);
    for (let at = 0; (at = chunk.indexOf(NEWLINE, at) + 1);) count++;
  });
  return {
    pid: child.pid!,
    output: () => log,
    count: () => count,
    /** Those that are not empty. */
    lines: () => Buffer.concat(chunks.splice(0)).toString().split('\n').filter(Boolean),
    alive() {
      if (child.exitCode !== null || child.signalCode !== null) throw new Error(`${script} has ended:\n${log}`);
    },
    async stop() {
      child.kill('SIGTERM');
      await closed;
    },
  };
}
