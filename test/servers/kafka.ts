import { randomUUID } from 'node:crypto';
import { freePort } from '../../src/app/demo/free-port.ts';
import { requireProgram, runProgram } from '../../src/app/demo/install.ts';
import { ThrowawayServer } from '../../src/app/demo/throwaway-server.ts';
import { LIGHT_JVM, mavenJars, newestJava, propertiesFile } from './java.ts';
import { sharedUrl } from './shared.ts';

export const KAFKA_VERSION = '4.4.0';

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

export const kcatProgram = () => requireProgram('kcat', { apt: 'kcat' });

/** The start of a command line that runs any class of Kafka, its tools or Connect. */
export async function kafkaJava(jvm = LIGHT_JVM) {
  const parts = ['kafka_2.13', 'kafka-tools', 'connect-runtime', 'connect-json', 'connect-transforms'];
  const jars = await mavenJars(`kafka-${KAFKA_VERSION}`, [
    ...parts.map((part) => `org.apache.kafka:${part}:${KAFKA_VERSION}`),
    'org.slf4j:slf4j-simple:1.7.36',
  ]);
  const { program } = await newestJava();
  return { program, args: [...jvm, '-Dorg.slf4j.simpleLogger.defaultLogLevel=warn', '-cp', `${jars}/*`] };
}

/** One broker. `ports` has each listener's port by name. */
export async function startKafka(options: KafkaOptions = {}) {
  return (await startKafkaCluster({ ...options, size: 1 })).nodes[0]!;
}

/** Brokers that are also the controllers, so a majority must stay up. `nodes[i]` has the id `i + 1`. */
export async function startKafkaCluster({ size = 3, ...options }: KafkaOptions & { size?: number } = {}) {
  const controllers = await Promise.all(Array.from({ length: size }, freePort));
  const clusterId = Buffer.from(randomUUID().slice(0, 16)).toString('base64url');
  const nodes = await Promise.all(controllers.map((_, index) => startNode(index, controllers, clusterId, options)));
  const brokers = nodes.flatMap((node) => node.brokers);
  const remove = async () => void (await Promise.all(nodes.map((node) => node.remove())));
  return { nodes, brokers, url: `kafka://${brokers.join()}`, remove, [Symbol.asyncDispose]: remove };
}

async function startNode(index: number, controllers: number[], clusterId: string, options: KafkaOptions) {
  const [java, kcat] = await Promise.all([kafkaJava(options.jvm), kcatProgram()]);
  const protocols = { PLAINTEXT: 'PLAINTEXT', ...options.listeners };
  const ports: Record<string, number> = {};
  for (const name of Object.keys(protocols)) ports[name] = await freePort();
  const addresses = (byName: object) => Object.entries(byName).map(([name, port]) => `${name}://127.0.0.1:${port}`);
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
      const metadata = JSON.parse(await runProgram(kcat, ['-L', '-J', '-m', '1', '-b', broker]));
      if (!metadata.brokers.some(({ id }: { id: number }) => id === index + 1)) throw new Error('Not registered yet.');
    },
  });
  return Object.assign(server, { brokers: [broker], url: `kafka://${broker}`, ports });
}

export const startShared = () => startKafka();

export async function sharedKafka() {
  const url = await sharedUrl('kafka');
  return { url, brokers: url.replace('kafka://', '').split(',') };
}
