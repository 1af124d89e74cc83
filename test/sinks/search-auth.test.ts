import { execFileSync } from 'node:child_process';
import { pbkdf2Sync, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { inspect } from 'node:util';
import { beforeAll, expect, test } from 'vitest';
import { startElasticsearch } from '../servers/elasticsearch.ts';
import { cleanUp, eventually, owned, temporaryFolder, uniqueName } from '../support/index.ts';
import { bareSink, deliver, items, state } from './contract-fencing.ts';

const PASSWORD = 'p@ss:wörd/1';
/** The role that docs/search.md asks for. */
const ROLE = { indices: [{ names: ['shop*', 'tailrace.*'], privileges: ['read', 'write', 'manage'] }] };

let url: string;
const login = (password: string) => url.replace('//', `//sync:${encodeURIComponent(password)}@`);

beforeAll(async () => {
  const settings = { 'xpack.security.enabled': true, 'resource.reload.interval.high': '100ms' };
  const server = await owned(startElasticsearch({ settings }));
  const salt = randomBytes(32);
  const hash = pbkdf2Sync(PASSWORD, salt, 10_000, 32, 'sha512');
  server.write('config/roles.yml', `sync: ${JSON.stringify(ROLE)}\n`);
  server.write('config/users_roles', 'sync:sync\n');
  server.write('config/users', `sync:{PBKDF2}10000$${salt.toString('base64')}$${hash.toString('base64')}\n`);
  url = server.url;
  const headers = { authorization: `Basic ${Buffer.from(`sync:${PASSWORD}`).toString('base64')}` };
  await eventually(async () => (await fetch(`${url}/shop*`, { headers })).ok);
});

/** Makes every kind of request that the sink has. */
async function exercise(access: object) {
  const sink = await bareSink(uniqueName('shop'), { type: 'elasticsearch', ...access });
  await (await sink.claim(['log'])).release();
  const claim = await sink.claim(['log']);
  cleanUp(() => claim.release());
  await claim.prepare(items, undefined);
  await claim.rebuild!(items);
  await deliver(claim, [state('read', ['1', 'one']), state('delete', ['2', undefined])], 'here');
  await claim.copied!(items);
  const titles = [];
  for await (const page of claim.readBack!(items)) titles.push(...page.map(({ after }) => after!.text(1)));
  expect([titles, await sink.store.read('')]).toEqual([['one'], new Map([['position', 'here']])]);
}

test('works with a password, and only the documented privileges', async () => {
  await exercise({ url: login(PASSWORD) });
});

test('a wrong password or key stops the sink, and stays out of the error', async () => {
  for (const access of [{ url: login('wrongsecret') }, { url, api_key: btoa('id:wrongsecret') }, { url }]) {
    const error = await exercise(access).catch((thrown: unknown) => thrown);
    expect(error).toMatchObject({ code: 'setup', remedy: expect.stringContaining('credentials') });
    expect(inspect(error, { depth: 9 })).not.toMatch(new RegExp(`wrongsecret|${btoa('id:wrongsecret')}`));
  }
});

// This build of Elasticsearch cannot store API keys, so a stand-in shows what is sent.
test("sends an API key under the URL's path, and trusts a private authority only when told to", async () => {
  const folder = temporaryFolder();
  const [key, cert] = [`${folder}/key.pem`, `${folder}/cert.pem`];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test';
  const names = ['-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', cert];
  execFileSync('openssl', [...request.split(' '), ...names], { stdio: 'ignore' });
  const seen: unknown[] = [];
  const server = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (asked, answer) => {
    seen.push([asked.url, asked.headers.authorization]);
    answer.writeHead(404).end('{"error":{"type":"index_not_found_exception"}}');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanUp(() => server.close());
  const read = async (ca_file?: string) => {
    const base = `https://127.0.0.1:${(server.address() as AddressInfo).port}/behind/proxy/`;
    const { store } = await bareSink('shop', { type: 'elasticsearch', url: base, api_key: 'aWQ6a2V5\n', ca_file });
    return store.read('');
  };
  await expect(read()).rejects.toMatchObject({ code: 'setup', remedy: expect.stringContaining('ca_file') });
  await read(cert);
  expect(seen).toEqual([['/behind/proxy/tailrace.shop.out/_refresh', 'ApiKey aWQ6a2V5']]);
});
