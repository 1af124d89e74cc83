import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { parse, stringify } from 'yaml';
import { readConfig } from '../../src/app/config-file.ts';
import { importConnector } from '../../src/app/import/index.ts';
import { temporaryFolder } from '../support/index.ts';

const JSON_CONVERTER = 'org.apache.kafka.connect.json.JsonConverter';
const WORKER = `bootstrap.servers=a:9092, b:9092\nkey.converter=${JSON_CONVERTER}\nvalue.converter=${JSON_CONVERTER}\n`;
const CONNECTOR = {
  'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
  'topic.prefix': 'Shop',
  'plugin.name': 'pgoutput',
  'database.hostname': 'db',
  'database.user': 'app@prod',
  'database.password': 'hunter2',
  'database.dbname': 'shop',
  'table.include.list': 'public\\.orders, public.item_.*',
  'tombstones.on.delete': false,
  'heartbeat.interval.ms': 5000,
};
const MYSQL = {
  ...CONNECTOR,
  'connector.class': 'MySqlConnector',
  'plugin.name': undefined,
  'database.dbname': undefined,
};

function imported(
  connector: object | string,
  { worker = WORKER, offsets = undefined as object | string | undefined, fresh = false } = {},
) {
  const folder = temporaryFolder();
  const file = (name: string, content: object | string) => {
    writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content, null, '\t'));
    return join(folder, name);
  };
  return importConnector({
    connector: file('connector', connector),
    worker: worker ? file('worker', worker) : undefined,
    offsets:
      offsets &&
      file(
        'offsets',
        typeof offsets === 'string' ? offsets : { offsets: [{ partition: { server: 'Shop' }, offset: offsets }] },
      ),
    fresh,
  });
}
const sinkOf = async (...args: Parameters<typeof imported>) => parse(await imported(...args)).sinks.kafka;
afterEach(() => void vi.unstubAllEnvs());

test('a connector becomes a config that takes over its slot', async () => {
  expect(parse(await imported(CONNECTOR))).toEqual({
    name: 'shop',
    source: {
      url: 'postgres://app%40prod:${DATABASE_PASSWORD}@db:5432/shop?sslmode=prefer',
      slot: 'debezium',
      publication: 'dbz_publication',
      take_over: true,
      messages: true,
      tables: ['/public\\.orders/', '/public.item_.*/'],
    },
    sinks: {
      kafka: {
        type: 'kafka',
        brokers: ['a:9092', 'b:9092'],
        copy: 'initial',
        tombstones: false,
        topic_prefix: 'Shop',
        debezium: {
          key_converter: 'json_with_schema',
          value_converter: 'json_with_schema',
          unconvertible: 'warn',
          heartbeat_ms: 5000,
        },
      },
    },
  });
});

test('every kind of file, as people save it, gives the same config', async () => {
  const lines = Object.entries(CONNECTOR).map(
    ([name, value]) => ` ${name} = ${String(value).replace('\\', '\\\\').replace(', ', ',\\\r\n   ')} `,
  );
  const { 'connector.class': connectorClass, ...config } = CONNECTOR;
  const resource = stringify({
    apiVersion: 'kafka.strimzi.io/v1',
    kind: 'KafkaConnector',
    spec: { class: connectorClass, config },
  });
  const expected = await imported(CONNECTOR);
  for (const file of [
    { name: 'shop-connector', config: CONNECTOR },
    { ...CONNECTOR, 'slot.name': null, 'schema.include.list': null },
    `\ufeff${JSON.stringify(CONNECTOR)}\r\n`,
    `\ufeff# a comment \\\r\n\r\n${lines.join('\r\n')}`,
    `---\nkind: Secret\n---\n${resource}`,
  ]) {
    expect(await imported(file)).toBe(expected);
  }
});

test('brokers and converters are asked for, never guessed', async () => {
  await expect(imported(CONNECTOR, { worker: '' })).rejects.toThrow(
    /key\.converter is not given[^]*bootstrap\.servers is not given.*--worker/,
  );
});

test("a converter's settings count only in the file that names its class", async () => {
  const connector = { ...CONNECTOR, 'key.converter.schemas.enable': false, 'value.converter': JSON_CONVERTER };
  const { debezium } = await sinkOf(connector, { worker: `${WORKER}value.converter.schemas.enable=false` });
  expect(debezium).toMatchObject({ key_converter: 'json_with_schema', value_converter: 'json_with_schema' });
});

test('secrets become variables, and reach no output or error', async () => {
  const connector = { ...CONNECTOR, 'column.mask.hash.SHA-256.with.salt.hunter2': 'public.orders.email' };
  const login = 'org.apache.kafka.common.security.scram.ScramLoginModule required username="cdc" password="hunter2";';
  const worker = `${WORKER}producer.security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config=${login}`;
  const yaml = await imported(connector, { worker });
  expect(yaml).not.toContain('hunter2');
  expect(parse(yaml).sinks.kafka).toMatchObject({
    tls: true,
    sasl: { mechanism: 'scram-sha-512', username: 'cdc', password: '${KAFKA_PASSWORD}' },
    debezium: { masks: [{ hash: 'sha256', salt: '${MASK_SALT_1}', version: 1 }] },
  });
  for (const broken of [
    '{"database.password": "hunter2" "a": 1}',
    { ...connector, 'column.mask.hash.MD5.with.salt.hunter2': '(' },
    { ...connector, 'column.mask.hash.MD5.with.salt.hunter2': ['a'] },
    { ...connector, 'column.mask.hash.MD5.salt.hunter2': 'a' },
    'kind: KafkaConnector\nspec:\n  config:\n    database.password: *hunter2',
  ]) {
    const error = await imported(broken).then(
      () => expect.unreachable(),
      (thrown) => thrown,
    );
    expect(error.code).toBe('config');
    expect(error.message).not.toContain('hunter2');
  }
});

const OAUTH = 'security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url';
test.each([
  [
    'Java keystores',
    'security.protocol=SSL\nssl.truststore.location=/t.jks\nssl.keystore.location=/k.jks\nssl.key.password=hunter2',
    { tls: { ca_file: '1234', cert_file: '1234', key_file: '1234' } },
  ],
  [
    'PEM files',
    'security.protocol=SSL\nssl.keystore.type=PEM\nssl.keystore.location=/k.pem\nssl.key.password=hunter2',
    { tls: { cert_file: '/k.pem', key_file: '/k.pem', key_password: '1234' } },
  ],
  [
    'PEM in the properties',
    'security.protocol=SSL\nssl.truststore.certificates=a\nssl.keystore.certificate.chain=b\nssl.keystore.key=hunter2',
    { tls: { ca_file: '1234', cert_file: '1234', key_file: '1234' } },
  ],
  [
    'a plain login',
    `security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.jaas.config=M required password="username='hunter2'" username="$o'neil";`,
    { tls: true, sasl: { mechanism: 'plain', username: "$o'neil", password: '1234' } },
  ],
  [
    'OAuth',
    `${OAUTH}=https://id/token\nsasl.jaas.config=M required clientId='cdc' clientSecret='hunter2' scope='a b' extension_logicalCluster='c';`,
    {
      sasl: {
        mechanism: 'oauthbearer',
        token_url: 'https://id/token',
        client_id: 'cdc',
        client_secret: '1234',
        scope: 'a b',
        extensions: { logicalCluster: 'c' },
      },
    },
  ],
  [
    'OAuth with a secret in its URL',
    `${OAUTH}=https://id/token?key=hunter2\nsasl.oauthbearer.client.credentials.client.id=cdc`,
    { sasl: { mechanism: 'oauthbearer', token_url: 'https://id/', client_id: 'cdc', client_secret: '1234' } },
  ],
  ['exactly-once', 'exactly.once.source.support=enabled', { delivery: 'exactly-once' }],
])('a worker with %s gives a config that loads once its variables are set', async (_, settings, expected) => {
  const yaml = await imported(CONNECTOR, { worker: WORKER + settings });
  expect(yaml).not.toContain('hunter2');
  for (const [, name] of yaml.matchAll(/^# Set (\w+)/gm))
    vi.stubEnv(name!, name!.endsWith('URL') ? 'https://id/' : '1234');
  const file = join(temporaryFolder(), 'tailrace.yaml');
  writeFileSync(file, yaml);
  const { tls, sasl, delivery } = (await readConfig(file)).sinks.kafka as Record<string, unknown>;
  expect({ tls, sasl, delivery }).toEqual({ delivery: 'at-least-once', ...expected });
});

test('a list that is not one text is refused, not read as a regular expression', async () => {
  await expect(imported({ ...CONNECTOR, 'column.exclude.list': ['public.users.hash'] })).rejects.toThrow(
    'column.exclude.list is a list',
  );
});

test("Strimzi's worker and config providers are understood", async () => {
  const authentication = { type: 'scram-sha-512', username: 'cdc' };
  const worker = stringify({
    kind: 'KafkaConnect',
    spec: { bootstrapServers: 'k:9093', tls: { trustedCertificates: [{}] }, authentication },
  });
  const config = parse(await imported({ ...CONNECTOR, 'database.user': '${secrets:ns/db:user}' }, { worker }));
  expect(config.source.url).toContain('//${DATABASE_USER}:');
  expect(config.sinks.kafka).toMatchObject({
    brokers: ['k:9093'],
    tls: { ca_file: '${KAFKA_CA_FILE}' },
    sasl: { username: 'cdc' },
  });
});

test.each([
  ['value.converter', 'io.confluent.connect.avro.AvroConverter'],
  ['snapshot.select.statement.overrides', 'public.orders'],
  ['column.propagate.source.type', '.*'],
  ['time.precision.mode', 'structured'],
  ['topic.creation.groups', 'big'],
  ['producer.override.partitioner.class', 'com.example.Mine'],
  ['table.include.list', '\\Qpublic.orders\\E'],
  ['column.exclude.list', '${file:/etc/cdc:hidden}'],
  ['snapshot.mode', 'initial_only'],
  ['plugin.name', 'decoderbufs'],
  ['slot.drop.on.stop', 'true'],
  ['tabel.include.list', 'public.orders'],
])('%s = %s is refused by name', async (name, value) => {
  await expect(imported({ ...CONNECTOR, [name]: value })).rejects.toThrow(`- ${name} `);
});

test.each([
  ['always', 'when_needed', '"tailrace backfill kafka"'],
  ['initial_only', 'initial', '"tailrace run --once"'],
])('snapshot.mode = %s becomes copy: %s, with a note on how they differ', async (mode, copy, note) => {
  const text = await imported({ ...CONNECTOR, 'snapshot.mode': mode }, { fresh: true });
  expect(parse(text).sinks.kafka.copy).toBe(copy);
  expect(text).toContain(note);
});

test('an unsupported transform, or option of one, is refused by name', async () => {
  const transforms = {
    transforms: 'a,b',
    'transforms.a.type': 'io.debezium.transforms.Filter',
    'transforms.b.type': 'io.debezium.transforms.ExtractNewRecordState',
    'transforms.b.drop.fields.header.name': 'x',
  };
  await expect(imported({ ...CONNECTOR, ...transforms })).rejects.toThrow(
    /transforms\.a\.type[^]*transforms\.b\.drop\.fields/,
  );
});

test('what only tunes the JVM connector is listed as ignored', async () => {
  expect(await imported({ ...CONNECTOR, 'max.batch.size': 1, 'tasks.max': 1 })).toMatch(
    /^# Ignored.*: max\.batch\.size, tasks\.max$/m,
  );
});

test('a binlog connector is taken over only from its offsets, and never in a snapshot', async () => {
  await expect(imported(MYSQL)).rejects.toThrow('--offsets');
  await expect(imported(MYSQL, { offsets: '{"offsets": [' })).rejects.toThrow('not valid JSON, at line 1');
  await expect(imported(MYSQL, { offsets: '{"error_code": 404}' })).rejects.toThrow('offsets is missing');
  await expect(imported(MYSQL, { offsets: '{"offsets": []}' })).rejects.toThrow('no offset for the topic prefix Shop');
  await expect(imported(MYSQL, { offsets: { gtids: 'a:1', snapshot: 'INITIAL' } })).rejects.toThrow('in a snapshot');
  await expect(imported(MYSQL, { offsets: { file: 'b.1', pos: 4 } })).rejects.toThrow('no GTID set');
  const { source } = parse(await imported(MYSQL, { offsets: { gtids: 'a:1-5', file: 'b.1', pos: 4 } }));
  expect(source).toMatchObject({ take_over: true, start_after: 'a:1-5' });
  expect(parse(await imported(MYSQL, { fresh: true })).source.take_over).toBeUndefined();
});
