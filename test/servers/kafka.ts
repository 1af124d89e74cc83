import { freePort } from '../../src/app/demo/free-port.ts';
import { requireProgram } from '../../src/app/demo/install.ts';
import { type KafkaOptions, newClusterId, startKafka, startKafkaNode } from '../../src/app/demo/throwaway-kafka.ts';
import { sharedUrl } from './shared.ts';

export * from '../../src/app/demo/throwaway-kafka.ts';

export const kcatProgram = () => requireProgram('kcat', { apt: 'kcat' });

/** Brokers that are also the controllers, so a majority must stay up. `nodes[i]` has the id `i + 1`. */
export async function startKafkaCluster({ size = 3, ...options }: KafkaOptions & { size?: number } = {}) {
  const controllers = await Promise.all(Array.from({ length: size }, freePort));
  const clusterId = newClusterId();
  const nodes = await Promise.all(
    controllers.map((_, index) => startKafkaNode(index, controllers, clusterId, options)),
  );
  const brokers = nodes.flatMap((node) => node.brokers);
  const remove = async () => void (await Promise.all(nodes.map((node) => node.remove())));
  return { nodes, brokers, url: `kafka://${brokers.join()}`, remove, [Symbol.asyncDispose]: remove };
}

export const startShared = () => startKafka();

export async function sharedKafka() {
  const url = await sharedUrl('kafka');
  return { url, brokers: url.replace('kafka://', '').split(',') };
}
