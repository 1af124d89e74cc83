import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { readConfig } from '../../src/index.ts';
import { tailrace, temporaryFolder } from '../support/index.ts';

const CLEAN = `name: shop
source:
  url: postgres://app:sesame@localhost/shop
  tables: [orders]
sinks:
  events:
    type: kafka
    brokers: [localhost:9092]
`;

function read(text: string | Buffer) {
  const file = join(temporaryFolder(), 'tailrace.yaml');
  writeFileSync(file, text);
  return readConfig(file);
}

test.each([
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['a byte order mark', `\uFEFF${CLEAN}`],
  ['blank lines and trailing spaces', `\n\n${CLEAN.replaceAll('\n', '  \n\n')}`],
  ['no last newline', CLEAN.trimEnd()],
])('a file with %s reads like a clean one', async (_, text) => {
  expect(await read(text)).toEqual(await read(CLEAN));
});

test.each(['postgres://me@corp:p@ss@db:5432/my@db?user=a@b', 'postgresql:///shop?host=/run/postgresql'])(
  'the URL %s is taken as it is',
  async (url) => {
    expect((await read(`name: shop\nsource: { url: "${url}", start_after: 42 }`)).source).toEqual({
      url,
      start_after: '42',
    });
  },
);

test('variables are filled in as values, never as YAML', async () => {
  vi.stubEnv('TABLE', 'a: [b] #c');
  vi.stubEnv('RATE', '500');
  const config = await read(`${CLEAN.replace('[orders]', () => '["${TABLE}", "$${TABLE}"]')}    copy_rate: \${RATE}\n`);
  expect(config.source.tables).toEqual(['a: [b] #c', '${TABLE}']);
  expect(config.sinks.events!.copy_rate).toBe(500);
});

test.each([
  [CLEAN.replace('tables', 'tabels'), /:4: source\.tabels is not a setting\. Did you mean "tables"\?/],
  [CLEAN.replace('brokers', 'Brokers'), /:8: sinks\.events\.Brokers is not a setting\. Did you mean "brokers"\?/],
  [CLEAN.replace('kafka', 'kafak'), /:7: sinks\.events\.type is not a known type\. Did you mean "kafka"\?/],
  [CLEAN.replace('kafka', 'opensearch'), /:7: sinks\.events\.type must be "elasticsearch"/],
  [`${CLEAN}    copy: nevr\n`, /:9: sinks\.events\.copy .* Did you mean "never"\?/],
  [CLEAN.replace('    type: kafka\n', ''), /sinks\.events\.type is missing\. Choose from: kafka/],
  [CLEAN.replace('[orders]', 'orders'), /:4: source\.tables must be a list/],
  [CLEAN.replace('[orders]', ''), /:4: source\.tables is empty/],
  [`${CLEAN}    tls: yes\n`, /:9: sinks\.events\.tls must be true or false/],
  [`${CLEAN}    tls: { cafile: ca.pem }\n`, /:9: sinks\.events\.tls\.cafile .* Did you mean "ca_file"/],
  [
    `${CLEAN}    sasl: { mechanism: plain, username: a, password: 123 }\n`,
    /password must be a text\. Put it in quotes/,
  ],
  [`${CLEAN}    sasl: { mechanism: plain, username: a, password: *sesame }\n`, /alias that cannot be resolved/],
  [
    `${CLEAN}  cache: { type: redis, url: "localhost:6379", keys: { a: ["a:{id}"] } }\n`,
    /:9: .*url must be a whole URL/,
  ],
  [CLEAN.replace('  tables', '  tls: true\n  tables'), /:4: source\.tls is only for a kafka:.* sslmode/],
  [CLEAN.replace('postgres:', 'mysql:').replace('  tables', '  slot: a\n  tables'), /:4: source\.slot is only for/],
  ...['12/sesame', 'a@b/sesame', 'a@b#sesame', '12?sesame'].map((password): [string, RegExp] => [
    CLEAN.replace('sesame', password),
    /:3: source\.url has a password with/,
  ]),
  [CLEAN.replace('sesame', '${PASSWORD:-sesame}'), /:3: .* is a shell's syntax/],
  [Buffer.from(CLEAN.replace('orders', 'caf\u00e9s'), 'latin1'), /is not in UTF-8/],
  [Buffer.from(`\uFEFF${CLEAN}`, 'utf16le'), /is not in UTF-8/],
  [CLEAN.replace('name: shop\n', ''), /name is missing/],
  [`${CLEAN}    copy: nevr\n`.replaceAll('\n', '\r'), /:9: sinks\.events\.copy .* Did you mean "never"\?/],
  [`${CLEAN}    format: avro\n`, /:9: sinks\.events\.format can be avro only with "schema_registry"/],
  [`${CLEAN}    fencing: false\n    delivery: exactly-once\n`, /:9: sinks\.events\.fencing must be true for/],
  [CLEAN.replace('postgres://', 'oracle://'), /:3: source\.url must be a URL like/],
  [CLEAN.replace('[orders]', '["/(/"]'), /:4: source\.tables\.0 .*regular expression/],
  [CLEAN.replace('sesame', '${NOT_SET_ANYWHERE}'), /:3: the environment variable NOT_SET_ANYWHERE is not set/],
  [CLEAN.replace('  url: postgres', '\turl: postgres'), /:3: this is not valid YAML/],
  [`${CLEAN}name: again\n`, /:9: this is not valid YAML \(duplicate key\)/],
  [
    CLEAN.replace('  tables', '  slot: one\n  tables') + '  more: { type: kafka, brokers: [localhost:9092] }\n',
    /:4: source\.slot serves one/,
  ],
])('a mistake is named with its line, and no secret is repeated (%#)', async (text, message) => {
  const error = await read(text).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'config', message: expect.stringMatching(message) });
  expect(error.message + error.remedy).not.toContain('sesame');
});

test('bad usage and a bad config exit with 2', async () => {
  const outcomes = await Promise.all([
    tailrace(['run']),
    tailrace(['run'], 'name: Shop'),
    tailrace(['rum']),
    tailrace(['backfill', 'nowhere'], CLEAN),
    tailrace(['tail', 'localhost']),
  ]);
  expect(outcomes).toMatchObject(
    [/Cannot read tailrace\.yaml/, /lower-case/, /Did you mean run/, /no sink "nowhere"/, /must be a URL/].map(
      (message) => ({
        code: 2,
        stderr: expect.stringMatching(message),
      }),
    ),
  );
});
