import { dirname, join } from 'node:path';
import { freePort } from './free-port.ts';
import { requireProgram, runProgram } from './install.ts';
import { ThrowawayServer } from './throwaway-server.ts';

export interface RedisOptions {
  /** Directives of redis.conf: `{ requirepass: 'secret' }`. By default nothing is saved to disk. */
  settings?: Record<string, string | number>;
  /** Files for the server's working folder. */
  files?: Record<string, string>;
}

export interface ThrowawayRedis extends ThrowawayServer {
  url: string;
  port: number;
  /** Runs redis-cli against this server. */
  cli: (...args: string[]) => Promise<string>;
}

export const redisServer = (): Promise<string> =>
  requireProgram('redis-server', { conda: 'redis-server', apt: 'redis-server' });

export async function startRedis(options: RedisOptions = {}): Promise<ThrowawayRedis> {
  const program = await redisServer();
  const port = await freePort();
  const server = new ThrowawayServer('redis');
  for (const [name, content] of Object.entries(options.files ?? {})) server.write(name, content);
  const settings = { port, bind: '127.0.0.1', save: '', ...options.settings };
  const cli = (...args: string[]): Promise<string> =>
    runProgram(join(dirname(program), 'redis-cli'), ['-p', String(port), ...args]);
  await server.start({
    program,
    args: Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]),
    async probe() {
      if ((await cli('ping')).includes('LOADING')) throw new Error('Still loading.');
    },
  });
  return Object.assign(server, { url: `redis://127.0.0.1:${port}`, port, cli });
}
