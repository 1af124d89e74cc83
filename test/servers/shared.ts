// A shared server belongs to the main vitest process, which starts it when a test file first asks for it.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { explain } from '../../src/change/error.ts';

interface Server {
  url: string;
  remove(): Promise<void>;
}

/**
 * The URL of the run's one server of a kind: `TAILRACE_TEST_<KIND>` if that is set, or else that of the server
 * which `startShared()` in `./<kind>.ts` starts.
 */
export async function sharedUrl(kind: string): Promise<string> {
  const named = process.env[`TAILRACE_TEST_${kind.toUpperCase()}`];
  if (named) return named;
  const response = await fetch(`${process.env.TAILRACE_SHARED_SERVERS}/${kind}`);
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  return text;
}

/** Vitest's global set-up. */
export async function setup() {
  const servers = new Map<string, Promise<Server>>();
  const start = async (kind: string): Promise<Server> =>
    (await import(/* @vite-ignore */ `./${kind}.ts`)).startShared();
  const host = createServer((request, response) => {
    const kind = request.url!.replaceAll(/\W/g, '');
    if (!servers.has(kind)) servers.set(kind, start(kind));
    servers.get(kind)!.then(
      ({ url }) => response.end(url),
      (error) => response.writeHead(500).end(explain(error)),
    );
  });
  await once(host.listen(0, '127.0.0.1'), 'listening');
  process.env.TAILRACE_SHARED_SERVERS = `http://127.0.0.1:${(host.address() as AddressInfo).port}`;

  return async () => {
    host.close();
    await Promise.allSettled([...servers.values()].map(async (server) => (await server).remove()));
  };
}
