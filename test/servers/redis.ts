import { dirname, join } from 'node:path';
import { freePort } from '../../src/app/demo/free-port.ts';
import { requireProgram, runProgram } from '../../src/app/demo/install.ts';
import { ThrowawayServer } from '../../src/app/demo/throwaway-server.ts';
import { eventually } from '../support/eventually.ts';
import { sharedUrl } from './shared.ts';

export interface RedisOptions {
  /** Directives of redis.conf: `{ requirepass: 'secret' }`. By default nothing is saved to disk. */
  settings?: Record<string, string | number>;
  /** Files for the server's working folder. */
  files?: Record<string, string>;
}

export const redisServer = () => requireProgram('redis-server', { conda: 'redis-server', apt: 'redis-server' });

export async function startRedis(options: RedisOptions = {}) {
  const program = await redisServer();
  const port = await freePort();
  const server = new ThrowawayServer('redis');
  for (const [name, content] of Object.entries(options.files ?? {})) server.write(name, content);
  const settings = { port, bind: '127.0.0.1', save: '', ...options.settings };
  /** Runs redis-cli against this server. */
  const cli = (...args: string[]) => runProgram(join(dirname(program), 'redis-cli'), ['-p', String(port), ...args]);
  await server.start({
    program,
    args: Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]),
    async probe() {
      if ((await cli('ping')).includes('LOADING')) throw new Error('Still loading.');
    },
  });
  return Object.assign(server, { url: `redis://127.0.0.1:${port}`, port, cli });
}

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
