import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import { afterExit } from '../../src/app/demo/after-exit.ts';
import { cleanUp } from './clean-up.ts';
import { eventually } from './eventually.ts';

const MAIN = fileURLToPath(new URL('../../dist/bin/tailrace.js', import.meta.url));

/** A config as an object, or the exact text of its file. */
type Config = object | string;

export interface CommandOptions {
  env?: Record<string, string>;
  /** By default a new folder. */
  cwd?: string;
}

export interface Outcome {
  /** The exit code, or null after a signal. */
  code: number | null;
  stdout: string;
  stderr: string;
}

/** An empty folder that is removed with the test. */
export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'tailrace-test-'));
  cleanUp(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Runs the built command to its end: `await tailrace(['run', '--once'], config)`. */
export const tailrace = (args: string[], config?: Config, options?: CommandOptions) =>
  startTailrace(args, config, options).exited;

/** Starts the built command in the background, with `config` as its `tailrace.yaml`. */
export function startTailrace(args: string[], config?: Config, { env, cwd = temporaryFolder() }: CommandOptions = {}) {
  if (config !== undefined) {
    const text = typeof config === 'string' ? config : stringify(config, { aliasDuplicateObjects: false });
    writeFileSync(join(cwd, 'tailrace.yaml'), text);
  }
  return startNode([MAIN, ...args], { env, cwd });
}

/** Starts Node in the background. It is killed when the test ends. */
export function startNode(args: string[], { env, cwd }: CommandOptions = {}) {
  const child = spawn(process.execPath, args, {
    cwd,
    // Node would parse the machine's own authorities at each start, and no test server needs them.
    env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  child.once('exit', afterExit('kill -9 "$1"', String(child.pid)));
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  let outcome: Outcome | undefined;
  const exited = new Promise<Outcome>((resolve) =>
    child.once('close', (code) => resolve((outcome = { code, ...output }))),
  );
  const end = (signal: NodeJS.Signals) => (child.kill(signal), exited);
  cleanUp(() => end('SIGKILL'));

  return {
    pid: child.pid!,
    /** What it has printed so far. */
    output,
    exited,
    running: () => outcome === undefined,
    stop: (signal: NodeJS.Signals = 'SIGTERM') => end(signal),
    kill: () => end('SIGKILL'),
    freeze: () => void child.kill('SIGSTOP'),
    thaw: () => void child.kill('SIGCONT'),
    /** Waits until either stream has shown `pattern`. */
    async printed(pattern: string | RegExp) {
      const all = () => output.stdout + output.stderr;
      const seen = () => (typeof pattern === 'string' ? all().includes(pattern) : pattern.test(all()));
      await eventually(() => seen() || outcome !== undefined).catch(() => {});
      if (!seen()) throw new Error(`Expected ${String(pattern)}, but it printed:\n${all()}`);
    },
  };
}
