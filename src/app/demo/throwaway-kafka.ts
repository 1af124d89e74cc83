import { randomUUID } from 'node:crypto';
import { Cluster } from '../../clients/kafka/cluster.ts';
import { metadataV12 } from '../../clients/kafka/library.ts';
import { freePort } from './free-port.ts';
import { ThrowawayServer } from './throwaway-server.ts';
import { LIGHT_JVM, mavenJars, newestJava, propertiesFile } from './java.ts';

export const KAFKA_VERSION = '4.4.0';

const PROBE_TIMEOUT_MS = 1000;

export interface KafkaOptions {
  /** Broker properties, laid over the defaults. */
  properties?: Record<string, string | number | boolean>;
  /** More listeners beside the plain one, as name and protocol: `{ SECURE: 'SASL_SSL' }`. See `ports`. */
  listeners?: Record<string, 'PLAINTEXT' | 'SSL' | 'SASL_PLAINTEXT' | 'SASL_SSL'>;
  /** The port that a listener tells clients to use, to put a proxy in between: `{ PROXIED: proxy.port }`. */
  advertise?: Record<string, number>;
  /** Files for the broker's working folder, which properties can name by relative path. */
  files?: Record<string, string | Uint8Array>;
  /** More arguments for `kafka-storage format`, such as `--add-scram`. */
  format?: string[];
  jvm?: string[];
}

export interface ThrowawayKafka extends ThrowawayServer {
  brokers: string[];
  url: string;
  /** Each listener's, by name. */
  ports: Record<string, number>;
}

/** The start of a command line that runs any class of Kafka, its tools or Connect. */
export async function kafkaJava(jvm: string[] = LIGHT_JVM): Promise<{ program: string; args: string[] }> {
  const parts = ['kafka_2.13', 'kafka-tools', 'connect-runtime', 'connect-json', 'connect-transforms'];
  const jars = await mavenJars(`kafka-${KAFKA_VERSION}`, [
    ...parts.map((part) => `org.apache.kafka:${part}:${KAFKA_VERSION}`),
    'org.slf4j:slf4j-simple:1.7.36',
  ]);
  const { program } = await newestJava();
  return { program, args: [...jvm, '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn', '-cp', `${jars}/*`] };
}

export const newClusterId = (): string => Buffer.from(randomUUID().slice(0, 16)).toString('base64url');

export async function startKafka(options: KafkaOptions = {}): Promise<ThrowawayKafka> {
  return startKafkaNode(0, [await freePort()], newClusterId(), options);
}

/** A broker with the id `index + 1` that is also a controller. `controllers` has the ports of them all. */
export async function startKafkaNode(
  index: number,
  controllers: number[],
  clusterId: string,
  options: KafkaOptions,
): Promise<ThrowawayKafka> {
  const java = await kafkaJava(options.jvm);
  const protocols = { PLAINTEXT: 'PLAINTEXT', ...options.listeners };
  const ports: Record<string, number> = {};
  for (const name of Object.keys(protocols)) ports[name] = await freePort();
  const addresses = (byName: object): string[] =>
    Object.entries(byName).map(([name, port]) => `${name}://127.0.0.1:${port}`);
  const replicas = controllers.length;
  const inSync = Math.min(replicas, 2);

  const server = new ThrowawayServer('kafka');
  for (const [name, content] of Object.entries(options.files ?? {})) server.write(name, content);
  const properties = propertiesFile({
    'process.roles': 'broker,controller',
    'node.id': index + 1,
    'controller.quorum.voters': controllers.map((port, i) => `${i + 1}@127.0.0.1:${port}`).join(),
    'controller.listener.names': 'CONTROLLER',
    listeners: addresses({ ...ports, CONTROLLER: controllers[index] }).join(),
    'advertised.listeners': addresses({ ...ports, ...options.advertise }).join(),
    'listener.security.protocol.map': Object.entries({ ...protocols, CONTROLLER: 'PLAINTEXT' })
      .map((pair) => pair.join(':'))
      .join(),
    'log.dirs': `${server.folder}/data`,
    'log.cleaner.dedupe.buffer.size': 16 << 20,
    'default.replication.factor': replicas,
    'min.insync.replicas': inSync,
    'offsets.topic.replication.factor': replicas,
    'offsets.topic.num.partitions': 1,
    'transaction.state.log.replication.factor': replicas,
    'transaction.state.log.min.isr': inSync,
    'transaction.state.log.num.partitions': 1,
    'group.initial.rebalance.delay.ms': 0,
    ...options.properties,
  });
  const file = server.write('server.properties', properties);
  const format = ['kafka.tools.StorageTool', 'format', '-t', clusterId, '-c', file, ...(options.format ?? [])];
  await server.run(java.program, [...java.args, ...format]);

  const broker = `127.0.0.1:${ports.PLAINTEXT}`;
  await server.start({
    program: java.program,
    args: [...java.args, 'kafka.Kafka', file],
    async probe() {
      const cluster = new Cluster({ brokers: [broker] }, PROBE_TIMEOUT_MS);
      const { brokers } = await cluster.ask(metadataV12.api, []).finally(() => cluster.close());
      if (!brokers.some(({ nodeId }) => nodeId === index + 1)) throw new Error('Not registered yet.');
    },
  });
  return Object.assign(server, { brokers: [broker], url: `kafka://${broker}`, ports });
}
