import { freePort } from '../../src/app/demo/free-port.ts';
import { type RedisOptions, startRedis } from '../../src/app/demo/throwaway-redis.ts';
import { eventually } from '../support/eventually.ts';
import { sharedUrl } from './shared.ts';

export * from '../../src/app/demo/throwaway-redis.ts';

/** Three masters with no replicas. `url` is the first one's. */
export async function startRedisCluster(options: RedisOptions = {}) {
  const startNode = async () =>
    startRedis({
      ...options,
      settings: { 'cluster-enabled': 'yes', 'cluster-port': await freePort(), ...options.settings },
    });
  const nodes = await Promise.all([startNode(), startNode(), startNode()]);
  await nodes[0].cli('--cluster', 'create', ...nodes.map(({ port }) => `127.0.0.1:${port}`), '--cluster-yes');
  for (const node of nodes) await eventually(async () => (await node.cli('cluster', 'info')).includes('state:ok'));
  const remove = async () => void (await Promise.all(nodes.map((node) => node.remove())));
  return { nodes, url: nodes[0].url, remove, [Symbol.asyncDispose]: remove };
}

export const startShared = () => startRedis();

export const sharedRedis = async () => ({ url: await sharedUrl('redis') });
