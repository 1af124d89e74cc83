import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { request, type IncomingMessage } from 'node:http';
import { expect, test } from 'vitest';
import { promtoolProgram } from '../servers/promtool.ts';
import { eventually, faultyProxy, tailrace } from '../support/index.ts';
import { replicaScene, startListening } from './scene.ts';

/** `fetch` would not let us choose the Host. */
async function codeOf(url: string, headers: Record<string, string> = {}, method = 'GET') {
  const [response] = (await once(request(url, { headers, method }).end(), 'response')) as [IncomingMessage];
  response.resume();
  return response.statusCode;
}

test('/metrics passes promtool, counts what was delivered, and tells of a sink that is down', async () => {
  const { config, replica, order, arrived } = await replicaScene();
  const proxy = await faultyProxy(replica.url);
  const run = await startListening({ ...config, sinks: { replica: { type: 'postgres', url: proxy.url } } });
  const metrics = async () => (await fetch(`${run.url}metrics`)).text();
  const shows = (name: string, value: string) =>
    eventually(async () =>
      expect(await metrics()).toMatch(
        RegExp(`^tailrace_sink_${name}{pipeline="${config.name}",sink="replica"} ${value}`, 'm'),
      ),
    );
  await arrived('first');
  await order('second');
  await shows('changes_total', '2$');
  await shows('lag_seconds', '\\d');
  await shows('retained_bytes', '[1-9]');
  execFileSync(await promtoolProgram(), ['check', 'metrics'], { input: await metrics() });

  proxy.refuse();
  await eventually(async () => (await run.code('ready')) === 503);
  await shows('failing', '1$');
  proxy.heal();
  await eventually(async () => (await run.code('ready')) === 200);
});

test('the alert rules pass their tests, and name only metrics that the runbook lists and the code has', async () => {
  execFileSync(await promtoolProgram(), ['test', 'rules', 'test/operations/alerts.test.yaml']);
  const code = readFileSync('src/app/metrics.ts', 'utf8');
  const runbook = readFileSync('docs/operations.md', 'utf8');
  for (const [, name] of readFileSync('deploy/alerts.yaml', 'utf8').matchAll(/tailrace_(?:sink_|outbox_)?(\w+)/g)) {
    expect(code).toContain(`'${name}'`);
    expect(runbook).toContain(`${name}\``);
  }
});

test('foreign Host and Origin headers are refused', async () => {
  const { url } = await startListening((await replicaScene()).config, [
    '--listen',
    '0',
    '--allow-host',
    'Console.example',
  ]);
  const { port, origin } = new URL(url);
  for (const path of ['', 'metrics', 'api/overview']) {
    expect(await codeOf(url + path, { origin })).toBe(200);
    expect(await codeOf(url + path, { host: `localhost:${port}` })).toBe(200);
    expect(await codeOf(url + path, { host: 'console.example', origin: 'https://console.example' })).toBe(200);
    for (const host of ['other.example', `localhost.other.example:${port}`, '127.0.0.1.other.example']) {
      expect(await codeOf(url + path, { host })).toBe(403);
    }
    for (const foreign of ['https://other.example', 'null', 'http://127.0.0.1:1']) {
      expect(await codeOf(url + path, { origin: foreign })).toBe(403);
    }
  }
  expect(await codeOf(`${url}api/discard?number=1`, { origin: 'https://other.example' }, 'POST')).toBe(403);
  expect(await codeOf(`${url}api/discard?number=1`)).toBe(404);
  expect(await codeOf(`${url}api/discard`, {}, 'POST')).toBe(400);
  expect(await codeOf(`${url}app/config.js`)).toBe(404);
});

test.each([
  ['with a token', 'open sesame', 200],
  ['with none set', '', 401],
])('off loopback, %s, data needs the token, and the probes do not', async (_, token, withToken) => {
  const run = await startListening((await replicaScene()).config, ['--listen', '0.0.0.0:0'], {
    env: { TAILRACE_TOKEN: token },
  });
  await eventually(async () => (await run.code('ready')) === 200);
  expect(await (await fetch(`${run.url}health`)).text()).toBe('ok\n');
  for (const path of ['metrics', 'api/overview']) {
    expect(await codeOf(run.url + path)).toBe(401);
    expect(await codeOf(run.url + path, { authorization: 'Bearer guess' })).toBe(401);
    expect(await codeOf(run.url + path, { authorization: `Bearer ${token}` })).toBe(withToken);
  }
  expect(await codeOf(`${run.url}api/retry?number=1`, {}, 'POST')).toBe(401);
  expect(run.output.stderr).not.toContain('sesame');
});

test('a bad or taken address is refused before anything runs', async () => {
  const { config, source } = await replicaScene();
  expect(await tailrace(['run', '--listen', 'nowhere'], config)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('HOST:PORT'),
  });
  const taken = `127.0.0.1:${(await faultyProxy(source.url)).port}`;
  expect(await tailrace(['run', '--listen', taken], config)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('EADDRINUSE'),
  });
  expect(await source.sql('select from pg_publication')).toEqual([]);
});
