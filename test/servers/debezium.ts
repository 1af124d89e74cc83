import { readdir, rm, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { freePort } from '../../src/app/demo/free-port.ts';
import { ThrowawayServer } from '../../src/app/demo/throwaway-server.ts';
import { eventually } from '../support/eventually.ts';
import { mavenJars, propertiesFile } from '../../src/app/demo/java.ts';
import { kafkaJava } from './kafka.ts';

export const DEBEZIUM_VERSION = '3.7.1.Final';

const CONNECTOR_CLASSES = {
  postgres: 'io.debezium.connector.postgresql.PostgresConnector',
  mysql: 'io.debezium.connector.mysql.MySqlConnector',
  mariadb: 'io.debezium.connector.mariadb.MariaDbConnector',
};
// The other jars that Maven resolves are Connect's own, at another version.
const PLUGIN_JARS = /^(debezium-|antlr4|mysql-|mariadb-|postgresql|protobuf|sketches|checker|zstd)/;

export type ConnectorKind = keyof typeof CONNECTOR_CLASSES;
export type Properties = Record<string, string | number | boolean>;

export interface DebeziumOptions {
  brokers: string[];
  /** Worker properties, laid over the defaults. */
  properties?: Properties;
  jvm?: string[];
}

/** A standalone Kafka Connect worker with Debezium's connectors. `url` is its REST API. */
export async function startDebezium({ brokers, properties, jvm }: DebeziumOptions) {
  const [java, plugin] = await Promise.all([kafkaJava(jvm), debeziumPlugin()]);
  const url = `http://127.0.0.1:${await freePort()}`;
  const server = new ThrowawayServer('connect');
  await server.run('mkdir', ['plugins']);
  await symlink(plugin, join(server.folder, 'plugins/debezium'));
  const file = propertiesFile({
    'bootstrap.servers': brokers.join(),
    listeners: url,
    'plugin.path': join(server.folder, 'plugins'),
    'plugin.discovery': 'service_load',
    'offset.storage.file.filename': join(server.folder, 'offsets'),
    'key.converter': 'org.apache.kafka.connect.json.JsonConverter',
    'value.converter': 'org.apache.kafka.connect.json.JsonConverter',
    ...properties,
  });

  const rest = async (method: string, path: string, body?: object) => {
    const headers = { 'content-type': 'application/json' };
    const response = await fetch(url + path, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${text}`);
    return text && JSON.parse(text);
  };
  await server.start({
    program: java.program,
    args: [...java.args, 'org.apache.kafka.connect.cli.ConnectStandalone', server.write('connect.properties', file)],
    probe: () => rest('GET', '/health'),
  });

  return Object.assign(server, {
    url,
    rest,
    /** Adds a connector, and waits until its task runs. */
    async addConnector(name: string, config: Properties) {
      await rest('POST', '/connectors', { name, config });
      const task = await eventually(async () => (await rest('GET', `/connectors/${name}/status`)).tasks[0] ?? false);
      if (task.state !== 'RUNNING') throw new Error(task.trace);
    },
    removeConnector: (name: string) => rest('DELETE', `/connectors/${name}`),
  });
}

/** The least that a connector needs to read the database at `url` into topics under `prefix`. */
export function connectorConfig(kind: ConnectorKind, url: string, prefix: string, brokers: string[]): Properties {
  const { hostname, port, username, password, pathname } = new URL(url);
  const database = pathname.slice(1);
  return {
    'connector.class': CONNECTOR_CLASSES[kind],
    'topic.prefix': prefix,
    'database.hostname': hostname,
    'database.port': port,
    'database.user': decodeURIComponent(username),
    'database.password': decodeURIComponent(password),
    ...(kind === 'postgres'
      ? { 'database.dbname': database, 'plugin.name': 'pgoutput', 'slot.name': prefix, 'publication.name': prefix }
      : {
          'database.include.list': database,
          'database.server.id': 1000 + Math.floor(Math.random() * 1e9),
          'schema.history.internal.kafka.bootstrap.servers': brokers.join(),
          'schema.history.internal.kafka.topic': `${prefix}.history`,
        }),
  };
}

export function debeziumPlugin() {
  const artifact = (kind: string) => `io.debezium:debezium-connector-${kind}:${DEBEZIUM_VERSION}`;
  return mavenJars(`debezium-${DEBEZIUM_VERSION}`, Object.keys(CONNECTOR_CLASSES).map(artifact), async (folder) => {
    for (const name of await readdir(folder)) if (!PLUGIN_JARS.test(name)) await rm(join(folder, name));
  });
}
