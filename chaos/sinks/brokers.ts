import { setTimeout as sleep } from 'node:timers/promises';
import { startKafka, startKafkaCluster } from '../../test/servers/kafka.ts';
import { owned } from '../../test/support/clean-up.ts';
import { faultyProxy } from '../../test/support/faulty-proxy.ts';
import { kcat } from '../check/topic-reader.ts';
import { linkFaults, serverFaults, type Fault, type Link } from '../fault.ts';

export interface Brokers {
  /** For the checker, and for the product. */
  readonly direct: string[];
  readonly brokers: string[];
  readonly link?: Link;
  /** What a fault needs if the brokers must stay up for it. */
  readonly up: unknown;
  readonly faults: Fault[];
}

/** A broker that was killed is missed, and so may come back, after this long. */
const SESSION_MS = 3000;
const properties = { 'broker.session.timeout.ms': SESSION_MS, 'broker.heartbeat.interval.ms': 500 };

export async function oneBroker(): Promise<Brokers> {
  const link = await faultyProxy(() => `kafka://127.0.0.1:${server.ports.PROXIED}`);
  const server = await owned(
    startKafka({ properties, listeners: { PROXIED: 'PLAINTEXT' }, advertise: { PROXIED: link.port } }),
  );
  const outages = serverFaults('Kafka broker', () => server, [server]).map((fault) => ({ ...fault, weight: 1 }));
  const faults = [...linkFaults('sink', link, 6), ...outages];
  return { direct: server.brokers, brokers: [`127.0.0.1:${link.port}`], link, up: server, faults };
}

/** Each fault takes away the leader of one of our partitions. */
export async function threeBrokers(): Promise<Brokers> {
  const cluster = await owned(startKafkaCluster({ properties }));
  type Node = (typeof cluster.nodes)[number];
  const fault = (name: string, act: (node: Node) => Promise<void>): Fault => ({
    name: `Kafka leader of three: ${name}`,
    weight: 30,
    needs: [cluster],
    async inject(random, struck) {
      const { topics } = JSON.parse(await kcat(cluster.brokers, '-L')) as {
        topics: { topic: string; partitions: { leader: number; isrs: unknown[] }[] }[];
      };
      const partitions = topics.filter(({ topic }) => !topic.startsWith('__')).flatMap((topic) => topic.partitions);
      if (partitions.length === 0 || partitions.some(({ isrs }) => isrs.length < 3)) return;
      struck();
      await act(cluster.nodes[random.pick(partitions).leader - 1]!);
    },
  });
  const faults = [
    fault('crash', (node) => node.kill().then(() => node.start())),
    fault('restart', (node) => node.restart()),
    fault('frozen until replaced', async ({ pid }) => {
      process.kill(pid, 'SIGSTOP');
      await sleep(2 * SESSION_MS);
      process.kill(pid, 'SIGCONT');
    }),
  ];
  return { direct: cluster.brokers, brokers: cluster.brokers, up: cluster, faults };
}
