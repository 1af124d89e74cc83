import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, closeSync, mkdtempSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { afterExit } from './after-exit.ts';
import { isRoot } from './install.ts';

const NOBODY = 65534;
const START_TIMEOUT_MS = 150_000;
const account = isRoot ? { uid: NOBODY, gid: NOBODY } : {};

export interface Launch {
  program: string;
  args: string[];
  env?: Record<string, string>;
  /** Rejects until the server can be used. */
  probe: () => Promise<unknown>;
  /** The signals that end it cleanly, and at once. */
  signals?: { stop: NodeJS.Signals; kill: NodeJS.Signals };
}

/** A server process with a temporary folder. It never runs as root, and neither it nor its folder outlives us. */
export class ThrowawayServer implements AsyncDisposable {
  readonly folder: string;
  readonly #keepFolder: () => void;
  #launch: Launch | undefined;
  #child: ChildProcess | undefined;

  constructor(name: string) {
    this.folder = mkdtempSync(join(tmpdir(), `tailrace-${name}-`));
    if (isRoot) chownSync(this.folder, NOBODY, NOBODY);
    // The pause lets the server die first, so that it writes no more.
    this.#keepFolder = afterExit('sleep 2; rm -rf "$1"', this.folder);
  }

  get pid(): number {
    if (this.#child?.pid === undefined) throw new Error(`The server in ${this.folder} is not running.`);
    return this.#child.pid;
  }

  /** All that the server has printed. */
  log(): string {
    return readFileSync(join(this.folder, 'server.log'), 'utf8');
  }

  /** Writes a file that only the server's user can read, and returns its path. */
  write(name: string, content: string | Uint8Array): string {
    const path = join(this.folder, name);
    writeFileSync(path, content, { mode: 0o600 });
    if (isRoot) chownSync(path, NOBODY, NOBODY);
    return path;
  }

  /** Runs a set-up program to its end, as the server's user and in its folder. */
  async run(program: string, args: string[]): Promise<void> {
    await promisify(execFile)(program, args, { ...account, cwd: this.folder, env: { ...process.env, LC_ALL: 'C' } });
  }

  /** Starts the server and waits until it is ready. With no argument, starts it again on the same data and ports. */
  async start(launch: Launch | undefined = this.#launch): Promise<void> {
    if (!launch) throw new Error('The first start needs a program to run.');
    this.#launch = launch;
    const child = await this.#spawn(launch);
    const deadline = Date.now() + START_TIMEOUT_MS;
    for (;;) {
      try {
        await launch.probe();
        return;
      } catch (cause) {
        if (this.#child === child && Date.now() < deadline) await sleep(100);
        else throw new Error(`${launch.program} did not start. Its log ends:\n${this.log().slice(-3000)}`, { cause });
      }
    }
  }

  /** Shuts the server down cleanly, and keeps its data. */
  async stop(): Promise<void> {
    await this.#end(this.#launch?.signals?.stop ?? 'SIGTERM');
  }

  /** Crashes the server, and keeps its data. */
  async kill(): Promise<void> {
    await this.#end(this.#launch?.signals?.kill ?? 'SIGKILL');
  }

  async restart(): Promise<void> {
    await this.stop();
    await this.start();
  }

  /** Ends the server and deletes its data. */
  async remove(): Promise<void> {
    await this.kill();
    await rm(this.folder, { recursive: true, force: true, maxRetries: 5 });
    this.#keepFolder();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.remove();
  }

  async #spawn({ program, args, env, signals }: Launch): Promise<ChildProcess> {
    const log = openSync(join(this.folder, 'server.log'), 'a');
    const child = spawn(program, args, {
      ...account,
      cwd: this.folder,
      env: { ...process.env, HOME: this.folder, ...env },
      // Its own process group: Ctrl-C reaches us alone, and a signal to the group reaches a launcher script's children.
      detached: true,
      stdio: ['ignore', log, log],
    });
    closeSync(log);
    await once(child, 'spawn');
    const signal = (signals?.kill ?? 'SIGKILL').replace('SIG', '');
    const spare = afterExit('kill -s "$1" -- "-$2"; kill -s CONT -- "-$2"', signal, String(child.pid));
    child.once('exit', () => {
      spare();
      this.#child = undefined;
    });
    child.unref();
    return (this.#child = child);
  }

  async #end(signal: NodeJS.Signals): Promise<void> {
    const child = this.#child;
    if (!child) return;
    child.ref();
    child.kill('SIGCONT');
    process.kill(-this.pid, signal);
    await once(child, 'exit');
  }
}
