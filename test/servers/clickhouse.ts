// A query blocks the process that runs chdb, so the engine gets one of its own.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'node:querystring';
import { fileURLToPath } from 'node:url';
import { afterExit } from '../../src/app/demo/after-exit.ts';
import { freePort } from '../../src/app/demo/free-port.ts';
import { eventually } from '../support/eventually.ts';
import { sharedUrl } from './shared.ts';

const FRONT = fileURLToPath(new URL('clickhouse-front.mjs', import.meta.url));

export async function startClickHouse() {
  const port = await freePort();
  const folder = mkdtempSync(join(tmpdir(), 'tailrace-clickhouse-'));
  const child = spawn(process.execPath, [FRONT, String(port), folder], { stdio: ['ignore', 'ignore', 'inherit'] });
  const spare = afterExit('kill -9 "$1"; sleep 1; rm -rf "$2"', String(child.pid), folder);
  const exited = once(child, 'exit');
  const url = `http://127.0.0.1:${port}`;
  await eventually(async () => child.exitCode !== null || (await fetch(url)).ok);
  if (child.exitCode !== null) throw new Error('The ClickHouse engine did not start.');
  const remove = async () => {
    child.kill('SIGKILL');
    await exited;
    await rm(folder, { recursive: true, force: true });
    spare();
  };
  return { url, pid: child.pid!, remove, [Symbol.asyncDispose]: remove };
}

export const startShared = startClickHouse;

/** Set `TAILRACE_TEST_CLICKHOUSE` to the URL of a real server's HTTP interface to test against that. */
export const sharedClickHouse = async () => ({ url: await sharedUrl('clickhouse') });

/** Runs one statement, and returns what the server printed. */
export async function clickHouseQuery(serverUrl: string, body: string | Buffer, settings: object = {}) {
  const { origin, username, password } = new URL(serverUrl);
  const credentials = btoa(decodeURIComponent(`${username || 'default'}:${password}`));
  const response = await fetch(`${origin}/?${stringify({ ...settings })}`, {
    method: 'POST',
    body,
    headers: { authorization: `Basic ${credentials}` },
  });
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  return text;
}
