import { type ChildProcess, spawn } from 'node:child_process';
import { afterExit } from './after-exit.ts';

/** A `tailrace` command in a process of its own, as a user would run it. */
export class ChildCommand {
  /** Its exit code, or null after a signal. */
  readonly exited: Promise<number | null>;
  readonly #child: ChildProcess;
  #output = '';

  constructor(main: string, args: string[], folder: string) {
    this.#child = spawn(process.execPath, [main, ...args], { cwd: folder, stdio: ['ignore', 'pipe', 'pipe'] });
    this.#child.once('exit', afterExit('kill -9 "$1"', String(this.#child.pid)));
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => (this.#output += text));
    }
    this.exited = new Promise((resolve) => this.#child.once('close', resolve));
  }

  get output(): string {
    return this.#output;
  }

  get running(): boolean {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  async kill(): Promise<void> {
    this.#child.kill('SIGKILL');
    await this.exited;
  }
}
