import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { stringify } from 'yaml';
import { afterExit } from '../../src/app/demo/after-exit.ts';
import type { Bench } from './bench.ts';
import { meter } from './usage.ts';

const MAIN = join(import.meta.dirname, '../../dist/bin/tailrace.js');

/** Starts `tailrace run`, or another command, with this config. `usage()` counts from the start of the process. */
export function startTailrace(bench: Bench, config: { name: string; [key: string]: unknown }, args = ['run']) {
  const cwd = mkdtempSync(join(tmpdir(), 'tailrace-bench-'));
  writeFileSync(join(cwd, 'tailrace.yaml'), stringify(config, { aliasDuplicateObjects: false }));
  const profile = `--cpu-prof-name=${[config.name, ...args].join('-')}.cpuprofile`;
  const flags = bench.profile ? ['--cpu-prof', `--cpu-prof-dir=${resolve('.tailrace/profiles')}`, profile] : [];
  const child = spawn(process.execPath, [...flags, MAIN, ...args], { cwd, stdio: ['ignore', 'pipe', 'pipe'] });
  child.once('exit', afterExit('kill -9 "$1"; rm -rf "$2"', String(child.pid), cwd));

  let output = '';
  for (const stream of [child.stdout, child.stderr])
    stream.on('data', (text) => (output = (output + text).slice(-5000)));
  const failure = () =>
    new Error(`tailrace ${args.join(' ')} ended with ${child.exitCode ?? child.signalCode}:\n${output}`);
  const closed = new Promise((done) => child.once('close', done)).then(() => rmSync(cwd, { recursive: true }));
  bench.defer(() => (child.kill('SIGKILL'), closed));

  return {
    pid: child.pid!,
    usage: meter(child.pid!),
    /** The end of what it has printed. */
    output: () => output,
    /** Throws if it has ended. */
    alive() {
      if (child.exitCode !== null || child.signalCode !== null) throw failure();
    },
    /** Waits for it to end by itself, and throws unless it succeeded. */
    async finished() {
      await closed;
      if (child.exitCode !== 0) throw failure();
    },
    async stop() {
      child.kill('SIGTERM');
      await closed;
    },
  };
}

/** Runs `tailrace run --once`. On empty tables, this marks where a backlog will begin. */
export const runTailraceOnce = (bench: Bench, config: Parameters<typeof startTailrace>[1]) =>
  startTailrace(bench, config, ['run', '--once']).finished();
