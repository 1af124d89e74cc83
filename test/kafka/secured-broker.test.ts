// One broker of its own, with every kind of login and an authorizer. Its plain listener is the administrator's.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { inspect } from 'node:util';
import {
  AclOperations,
  AclPermissionTypes,
  createAclsV3,
  ResourcePatternTypes,
  ResourceTypes,
} from '@platformatic/kafka';
import { expect, test } from 'vitest';
import { ensureTopic } from '../../src/clients/kafka/admin.ts';
import { Cluster } from '../../src/clients/kafka/cluster.ts';
import { Producer, type ProducerOptions } from '../../src/clients/kafka/producer.ts';
import { startKafka } from '../servers/kafka.ts';
import {
  cleanUp,
  eventually,
  faultyProxy,
  owned,
  readTopic,
  tailrace,
  temporaryFolder,
  uniqueName,
} from '../support/index.ts';
import { relayed } from './relayed.ts';
import { appOf, keepRunning, shop } from './shop.ts';
import { send } from './send.ts';

const PASSWORD = 'hunter2secret';
const ITEMS = 'create table items (id int primary key, n int); insert into items values (1, 0)';

const folder = temporaryFolder();
const [cert_file, key_file] = [`${folder}/cert.pem`, `${folder}/key.pem`];
const request =
  '-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=app -addext subjectAltName=IP:127.0.0.1';
execFileSync('openssl', ['req', ...request.split(' '), '-keyout', key_file, '-out', cert_file], { stdio: 'ignore' });
const tls = { ca_file: cert_file };

let proxiedPort = 0;
const proxy = await faultyProxy(() => `kafka://127.0.0.1:${proxiedPort}`);
const jaas = (module: string, settings = '') => `org.apache.kafka.common.security.${module} required ${settings};`;
const broker = await owned(
  startKafka({
    listeners: { MUTUAL: 'SSL', LOGIN: 'SASL_SSL', PROXIED: 'PLAINTEXT' },
    advertise: { PROXIED: proxy.port },
    files: { 'keystore.pem': readFileSync(key_file, 'utf8') + readFileSync(cert_file, 'utf8') },
    format: ['256', '512'].flatMap((bits) => ['--add-scram', `SCRAM-SHA-${bits}=[name=app,password=${PASSWORD}]`]),
    properties: {
      'ssl.keystore.type': 'PEM',
      'ssl.keystore.location': 'keystore.pem',
      'ssl.truststore.type': 'PEM',
      'ssl.truststore.location': 'keystore.pem',
      'listener.name.mutual.ssl.client.auth': 'required',
      'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER',
      'listener.name.login.plain.sasl.jaas.config': jaas(
        'plain.PlainLoginModule',
        `user_app="${PASSWORD}" user_guest="${PASSWORD}"`,
      ),
      'listener.name.login.scram-sha-256.sasl.jaas.config': jaas('scram.ScramLoginModule'),
      'listener.name.login.scram-sha-512.sasl.jaas.config': jaas('scram.ScramLoginModule'),
      'listener.name.login.oauthbearer.sasl.jaas.config': jaas(
        'oauthbearer.OAuthBearerLoginModule',
        'unsecuredLoginStringClaim_sub="broker"',
      ),
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      'super.users': 'User:ANONYMOUS;User:app;User:CN=app',
      'connection.failed.authentication.delay.ms': 0,
    },
  }),
);
proxiedPort = broker.ports.PROXIED!;
const at = (listener: string) => [`127.0.0.1:${broker.ports[listener]}`];
const login = (sasl: object) => ({ brokers: at('LOGIN'), tls, sasl }) as ProducerOptions;

const encoded = (claims: object) => Buffer.from(JSON.stringify(claims)).toString('base64url');
const tokenFor = (seconds: number) =>
  `${encoded({ alg: 'none' })}.${encoded({ sub: 'app', exp: Date.now() / 1000 + seconds })}.`;

let tokensGranted = 0;
const issuer = createServer(({ headers, url }, response) => {
  const isKnown = headers.authorization === `Basic ${btoa(`app:${PASSWORD}`)}`;
  tokensGranted++;
  response
    .writeHead(isKnown ? 200 : 401)
    .end(JSON.stringify(isKnown ? { access_token: tokenFor(Number(url!.slice(1))) } : {}));
}).listen(0, '127.0.0.1');
await once(issuer, 'listening');
cleanUp(() => issuer.close());
const grant = (seconds: number, client_secret = PASSWORD) => {
  const token_url = `http://127.0.0.1:${(issuer.address() as AddressInfo).port}/${seconds}`;
  return login({ mechanism: 'oauthbearer', token_url, client_id: 'app', client_secret });
};
writeFileSync(`${folder}/token`, `${tokenFor(3600)}\r\n`);

test.each(
  Object.entries({
    'mutual TLS': { brokers: at('MUTUAL'), tls: { ...tls, cert_file, key_file } },
    PLAIN: login({ mechanism: 'plain', username: 'app', password: PASSWORD }),
    'SCRAM-SHA-256': login({ mechanism: 'scram-sha-256', username: 'app', password: PASSWORD }),
    'SCRAM-SHA-512': login({ mechanism: 'scram-sha-512', username: 'app', password: PASSWORD }),
    'a token in a file': login({ mechanism: 'oauthbearer', token_file: `${folder}/token` }),
    'a token from an endpoint': grant(3600),
  }),
)('delivers with %s', async (_, access) => {
  const { runOnce, rows } = await shop(ITEMS, access, broker.brokers);
  await runOnce();
  expect(await rows('items')).toEqual([{ id: 1, n: 0 }]);
});

test('the source logs in too, and keeps a wrong password to itself', async () => {
  const { runOnce, configWith, expectEqual } = await relayed(ITEMS, {}, broker.brokers);
  const sasl = { mechanism: 'scram-sha-512', username: 'app', password: PASSWORD };
  const source = { url: `kafka://${at('LOGIN')[0]}`, tls, sasl };
  await runOnce();
  await appOf(configWith({}, source)).run({ once: true });
  await expectEqual();
  const wrong = appOf(configWith({}, { ...source, sasl: { ...sasl, password: `${PASSWORD}!` } }));
  const error = await wrong.run({ once: true }).catch((thrown: unknown) => thrown);
  expect(error).toMatchObject({ code: 'setup', message: expect.stringContaining('SASL_AUTH') });
  expect(inspect(error, { depth: null })).not.toContain(PASSWORD);
});

test.each([
  ['a wrong PLAIN password', login({ mechanism: 'plain', username: 'app', password: `${PASSWORD}!` }), /SASL_AUTH/],
  [
    'a wrong SCRAM password',
    login({ mechanism: 'scram-sha-512', username: 'app', password: `${PASSWORD}!` }),
    /SASL_AUTH/,
  ],
  ['an expired token', login({ mechanism: 'oauthbearer', token: tokenFor(-3600) }), /refuses the token/],
  ['a wrong client secret', grant(3600, `${PASSWORD}!`), /gave no token \(HTTP 401\)/],
  ['no login', { brokers: at('LOGIN'), tls }, /wants a login/],
  [
    'a login where none is taken',
    { ...login({ mechanism: 'plain', username: 'app', password: PASSWORD }), brokers: broker.brokers, tls: false },
    /ILLEGAL_SASL_STATE/,
  ],
  ['no TLS', { brokers: at('MUTUAL') }, /speaks TLS/],
  ['a certificate that is not trusted', { brokers: at('LOGIN'), tls: true }, /self.signed/],
  [
    'a certificate for another name',
    { brokers: at('LOGIN'), tls: { ...tls, server_name: 'other.test' } },
    /other\.test/,
  ],
  ['no certificate of our own', { brokers: at('MUTUAL'), tls }, /certificate/],
])('stops at %s, and says so', async (_, access, cause) => {
  const error = await Producer.open(access).catch((thrown: unknown) => thrown);
  expect(error).toMatchObject({ code: 'setup', message: expect.stringMatching(cause), remedy: expect.any(String) });
  expect(inspect(error, { depth: null })).not.toContain(PASSWORD);
});

test('the command exits at a wrong password, with one message, and leaves no slot', async () => {
  const { db, config } = await shop(
    ITEMS,
    login({ mechanism: 'plain', username: 'app', password: `${PASSWORD}!` }),
    broker.brokers,
  );
  const { code, stderr } = await tailrace(['run'], config);
  expect([code, stderr.match(/SASL_AUTHENTICATION_FAILED/g)?.length, stderr.includes(PASSWORD)]).toEqual([1, 1, false]);
  expect(await db.sql('select from pg_replication_slots where database = current_database()')).toEqual([]);
});

test('logs in again before its token expires, without a break', async () => {
  const [producer, topic, before] = [await Producer.open(grant(2)), uniqueName(), tokensGranted];
  cleanUp(() => producer.close());
  const sent: string[] = [];
  while (tokensGranted < before + 2) {
    sent.push(String(sent.length));
    await send(producer, [{ topic, key: 'k', value: sent.at(-1)! }]);
  }
  expect((await readTopic(broker.brokers, topic)).map(({ value }) => value)).toEqual(sent);
});

test('works on a locked-down cluster, with topics made for it and only Read and Write on them', async () => {
  const checkpoint_topic = uniqueName('checkpoints');
  const locked = {
    ...login({ mechanism: 'plain', username: 'guest', password: PASSWORD }),
    create_topics: false,
    checkpoint_topic,
  };
  const { db, name, topic, config, rows } = await shop(ITEMS, locked, broker.brokers);
  const appWith = (more: object) => appOf({ ...config, sinks: { out: { ...config.sinks.out, ...more } } });
  const admin = new Cluster(broker);
  cleanUp(() => admin.close());
  await expect(appWith({}).run({ once: true })).rejects.toThrow(/TOPIC_AUTHORIZATION_FAILED/);

  const rights = [name, checkpoint_topic].flatMap((resourceName) =>
    [AclOperations.READ, AclOperations.WRITE].map((operation) => ({
      resourceType: ResourceTypes.TOPIC,
      resourceName,
      resourcePatternType: ResourcePatternTypes.PREFIXED,
      principal: 'User:guest',
      host: '*',
      operation,
      permissionType: AclPermissionTypes.ALLOW,
    })),
  );
  await admin.ask(createAclsV3.api, rights);
  await ensureTopic(admin, { name: checkpoint_topic, config: { 'cleanup.policy': 'compact' } });
  await eventually(() =>
    expect(appWith({}).run({ once: true })).rejects.toMatchObject({
      remedy: expect.stringContaining('fencing: false'),
    }),
  );

  const app = appWith({ fencing: false, schema_history: false });
  await expect(app.run({ once: true })).rejects.toMatchObject({
    remedy: expect.stringContaining(`--topic ${topic('items')}`),
  });
  await ensureTopic(admin, { name: topic('items'), config: { 'cleanup.policy': 'compact' } });
  await app.run({ once: true });
  await db.sql('update items set n = 1');
  await app.run({ once: true });
  expect(await rows('items')).toEqual([{ id: 1, n: 1 }]);
});

test.each(['at-least-once', 'exactly-once'])(
  'goes on from the checkpoint when answers are lost (%s)',
  async (delivery) => {
    const { db, app, records } = await shop(ITEMS, { brokers: [`127.0.0.1:${proxy.port}`], delivery }, broker.brokers);
    keepRunning(app);
    await eventually(() => app.wait());
    const written = async (isolation: string) =>
      (await records('items', ['-X', `isolation.level=${isolation}`])).map(({ value }) => JSON.parse(value!).after.n);
    await db.sql('update items set n = 1');
    await app.wait();
    proxy.stall('responses');
    await db.sql('update items set n = 2');
    await db.sql('update items set n = 3');
    if (delivery === 'at-least-once') await eventually(async () => (await written('read_uncommitted')).includes(2));
    proxy.cut();
    proxy.heal();
    await db.sql('update items set n = 4');
    await eventually(() => app.wait());
    expect((await written('read_committed')).join('')).toMatch(
      delivery === 'exactly-once' ? /^01234$/ : /^01(23?)+234$/,
    );
  },
);

test('waits out a restart of the broker', async () => {
  const { db, app, records } = await shop(ITEMS, {}, broker.brokers);
  keepRunning(app);
  await eventually(() => app.wait());
  await broker.stop();
  for (const n of [1, 2, 3]) await db.sql(`update items set n = ${n}`);
  await broker.start();
  await eventually(() => app.wait());
  expect((await records('items')).map(({ value }) => JSON.parse(value!).after.n)).toEqual([0, 1, 2, 3]);
});
