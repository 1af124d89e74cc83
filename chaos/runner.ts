import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterExit } from '../src/app/demo/after-exit.ts';
import { cleanUp } from '../test/support/clean-up.ts';
import { eventually } from '../test/support/eventually.ts';
import { isBusy, type Fault, type Link } from './fault.ts';
import type { Stage } from './stage.ts';

const ASKS_FOR_BACKFILL = /To go on without them.* run "tailrace backfill (\w+)"/;

/** A program of the product's that is kept running, and the person who does what its log asks for. */
export class Runner {
  /** By sink, the last change of this round that it may lack. */
  readonly excusedUpTo = new Map<string, number>();
  /** The sinks and tables that are being copied. */
  readonly copying = new Set<string>();
  readonly folder: string;
  readonly #stage: Stage;
  readonly #name: string;
  readonly #program: string[];
  readonly #jobs: number;
  /** Those that should be running: one, or during a takeover two. */
  readonly #owners = new Set<ChildProcess>();
  readonly #backfills = new Map<string, Promise<void>>();
  readonly #streaming = new Set<string>();

  constructor(stage: Stage, name: string, config: object, program: string[] = [join(stage.dist, 'bin/tailrace.js')]) {
    this.#stage = stage;
    this.#name = name;
    this.#program = program;
    this.#jobs = 'sinks' in config ? Object.keys(config.sinks as object).length : 1;
    mkdirSync((this.folder = join(stage.folder, name)));
    writeFileSync(join(this.folder, 'tailrace.yaml'), JSON.stringify(config));
    cleanUp(() => this.kill());
    stage.runners.push(this);
  }

  /** Resolves once each sink has a checkpoint, so that it owes every change from then on. */
  async begin(): Promise<void> {
    this.#start();
    await eventually(() => this.#streaming.size >= this.#jobs || this.#stage.findings.length > 0);
    await sleep(500);
  }

  endRound(): void {
    this.excusedUpTo.clear();
    this.copying.clear();
  }

  #start(): void {
    const child = this.#spawn('run');
    this.#owners.add(child);
    let said = '';
    child.stderr!.on('data', (text) => (said = `${said}${text}`.slice(-1000)));
    child.once('close', (code) => {
      if (!this.#owners.delete(child) || this.#backfills.size > 0) return;
      this.#stage.report({ kind: 'stopped', where: this.#name, detail: `it exited with ${code}, after: ${said}` });
    });
  }

  async kill(signal: NodeJS.Signals = 'SIGKILL', children = [...this.#owners]): Promise<void> {
    const alive = children.filter((child) => this.#owners.delete(child) && child.kill(signal));
    await Promise.all(alive.map((child) => once(child, 'close')));
  }

  /** Resolves to whether the command succeeded. */
  async command(...args: string[]): Promise<boolean> {
    const child = this.#spawn(...args);
    cleanUp(() => child.kill('SIGKILL'));
    return (await once(child, 'close'))[0] === 0;
  }

  /** Resolves once `tailrace wait` says that all has arrived. */
  async settle(): Promise<void> {
    do await Promise.all(this.#backfills.values());
    while (!(await this.command('wait')) && !this.#stage.ended);
    await Promise.all(this.#backfills.values());
  }

  /** `link` leads to the source, whose lock goes with the connection. */
  faults(link: Link, { takeover = true, weight = 3 } = {}): Fault[] {
    const fault = (name: string, act: (restMs: number) => Promise<unknown>, more?: Partial<Fault>): Fault => ({
      name: `process: ${name}`,
      weight,
      needs: [this],
      ...more,
      inject: async (random, struck) => {
        if (!(await isBusy(link, random)) || this.#owners.size === 0) return;
        struck();
        await act(random.int(100, 1500));
      },
    });
    const replace = (signal: NodeJS.Signals) => () => this.kill(signal).then(() => this.#resume());
    return [
      fault('kill -9', replace('SIGKILL'), { weight: 2 * weight }),
      fault('SIGTERM', replace('SIGTERM'), { weight: 1 }),
      fault('freeze', (restMs) => this.#frozen(() => sleep(restMs))),
      ...(takeover ? [fault('freeze, takeover, thaw', () => this.#takeOver(link), { needs: [this, link] })] : []),
    ];
  }

  async #frozen(meanwhile: () => Promise<unknown>): Promise<void> {
    const children = [...this.#owners];
    for (const child of children) child.kill('SIGSTOP');
    await meanwhile();
    for (const child of children) child.kill('SIGCONT');
  }

  /** The old owner wakes with writes in hand, after its successor has written newer ones. */
  async #takeOver(link: Link): Promise<void> {
    const old = [...this.#owners];
    await this.#frozen(async () => {
      link.cut();
      await this.#resume();
      await sleep(700);
    });
    await sleep(700);
    await this.kill('SIGKILL', old);
  }

  /** Starts a process, and gives it the time to get to work. */
  async #resume(): Promise<void> {
    this.#streaming.clear();
    this.#start();
    await eventually(() => this.#streaming.size > 0, { timeout: 5000 }).catch(() => {});
  }

  #spawn(...args: string[]): ChildProcess {
    const child = spawn(process.execPath, [...this.#program, ...args], { cwd: this.folder, stdio: 'pipe' });
    child.once('exit', afterExit('kill -9 "$1"', String(child.pid)));
    createInterface(child.stderr).on('line', (line) => {
      const { level, sink = '', msg = line, table } = line.startsWith('{"') ? JSON.parse(line) : ({} as never);
      this.#stage.log(`${this.#name} ${args[0]} ${child.pid} ${sink}: ${msg}`);
      if (/^(Streaming|Relaying|Consuming)/.test(msg)) this.#streaming.add(sink);
      if (msg.startsWith('Copying')) this.copying.add(`${sink} ${table}`);
      if (msg.startsWith('Copied')) this.copying.delete(`${sink} ${table}`);
      if (args[0] !== 'run') return;
      const stopped = ASKS_FOR_BACKFILL.exec(msg)?.[1];
      if (stopped && this.#stage.gapMade) this.#backfill(stopped);
      else if (msg.startsWith('Stopped') && level === 'error') {
        this.#stage.report({ kind: 'stopped', where: sink, detail: msg });
      }
    });
    return child;
  }

  #backfill(sink: string): void {
    const mend = async (): Promise<void> => {
      while (!(await this.command('backfill', sink)) && !this.#stage.ended);
      this.excusedUpTo.set(sink, await this.#stage.lastSeq());
      // It would try the sink again by itself, but only after half a minute.
      await this.#stage.holding([this], () => this.kill().then(() => this.#stage.ended || this.#start()));
      this.#backfills.delete(sink);
    };
    if (!this.#backfills.has(sink)) this.#backfills.set(sink, mend());
  }
}
