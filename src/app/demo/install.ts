import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { TailraceError } from '../../change/error.ts';
import { afterExit } from './after-exit.ts';

export const isRoot: boolean = process.getuid?.() === 0;

// Root runs servers as `nobody`, who cannot enter root's home.
const cache = process.env.TAILRACE_CACHE ?? (isRoot ? '/var/cache/tailrace' : join(homedir(), '.cache', 'tailrace'));

export interface Packages {
  /** A conda-forge spec, such as `postgresql=18`. */
  conda?: string;
  /** A Debian package. */
  apt?: string;
}

export async function runProgram(program: string, args: string[], cwd?: string): Promise<string> {
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  const { stdout } = await promisify(execFile)(program, args, { cwd, env, maxBuffer: Infinity });
  return stdout;
}

/** Every file of this name on the PATH or in `folders`, in that order. */
export function findPrograms(name: string, folders: string[] = []): string[] {
  return [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin', ...folders]
    .map((folder) => join(folder, name))
    .filter((path) => existsSync(path));
}

/** The path of a program: the one on the PATH, or else a newly installed one. */
export async function requireProgram(name: string, packages: Packages): Promise<string> {
  return findPrograms(name)[0] ?? (await installProgram(name, packages));
}

/** Installs a program with whichever package manager can, and returns its path. `folders` are where apt may put it. */
export async function installProgram(name: string, { conda, apt }: Packages, folders: string[] = []): Promise<string> {
  if (conda && findPrograms('micromamba').length > 0) {
    const prefix = await cached(conda.replace('=', '-'), async (folder) => {
      await runProgram('micromamba', ['create', '--quiet', '--yes', '--prefix', folder, '-c', 'conda-forge', conda]);
    });
    return join(prefix, 'bin', name);
  }
  if (apt && isRoot && findPrograms('apt-get').length > 0) {
    await exclusively('apt', async () => {
      process.stderr.write(`Installing ${apt} with apt-get\n`);
      await runProgram('apt-get', ['update', '-qq']);
      await runProgram('apt-get', ['install', '-qq', '--yes', '--no-install-recommends', apt]);
    });
    const [installed] = findPrograms(name, folders);
    if (installed) return installed;
  }
  const ways = [apt && `run "sudo apt-get install ${apt}"`, conda && `install micromamba, which can fetch ${conda}`];
  const remedy = `Put it on the PATH, or ${ways.filter(Boolean).join(', or ')}.`;
  throw new TailraceError('setup', `The program ${name} is missing.`, { remedy });
}

/** A folder of the download cache, which `fill` creates the first time that any process asks for it. */
export async function cached(name: string, fill: (folder: string) => Promise<void>): Promise<string> {
  const folder = join(cache, name);
  const complete = join(folder, '.complete');
  if (existsSync(complete)) return folder;
  await exclusively(name, async () => {
    if (existsSync(complete)) return;
    process.stderr.write(`Installing ${name} into ${cache}\n`);
    await rm(folder, { recursive: true, force: true });
    await fill(folder);
    await runProgram('chmod', ['-R', 'a+rX', folder]);
    await writeFile(complete, '');
  });
  return folder;
}

async function exclusively(name: string, work: () => Promise<void>): Promise<void> {
  const lock = join(cache, `${name}.lock`);
  const deadline = Date.now() + 600_000;
  await mkdir(cache, { recursive: true });
  while (!(await tryLock(lock))) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${lock}. Remove it if no install is running.`);
    await sleep(100);
  }
  const callOff = afterExit('rmdir "$1"', lock);
  try {
    await work();
  } finally {
    callOff();
    await rm(lock, { recursive: true, force: true });
  }
}

async function tryLock(lock: string): Promise<boolean> {
  try {
    await mkdir(lock);
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false;
    throw error;
  }
}
