import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { explain, hasCode, TailraceError, type Tailrace } from '../app/index.ts';
import { Monitor } from '../app/status/monitor.ts';
import { Access } from './access.ts';
import { loadAssets } from './assets.ts';
import { Refusal } from './refusal.ts';
import { dataRoutes, probeRoutes, type Reply, type Routes } from './routes.ts';

export interface ConsoleSettings {
  /** `HOST:PORT`, or a port of the loopback interface. */
  readonly listen: string;
  /** More names that the Host header may give. */
  readonly hosts: readonly string[];
  readonly token: string | undefined;
}

const HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'cross-origin-resource-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'same-origin',
  'cache-control': 'no-store',
};

/** Serves the console, `/metrics`, `/health` and `/ready` for as long as `run` runs. */
export function serveConsole(app: Tailrace, settings: ConsoleSettings, run: () => Promise<void>): Promise<void> {
  const { host, port } = parseAddress(settings.listen);
  const token = settings.token?.trim();
  if (token && !/^[ -~]+$/.test(token))
    throw new TailraceError('usage', 'TAILRACE_TOKEN may hold printable ASCII only.');

  return app.withFlows(undefined, async (flows) => {
    const assets = await loadAssets();
    const outbox = app.config.outbox && (await app.outbox());
    const monitor = await Monitor.start(app.config, flows, () => outbox?.sent ?? 0);
    const server = createServer();
    try {
      await once(server.listen(port, host), 'listening').catch((cause: Error) => {
        throw new TailraceError('setup', `Cannot listen on ${settings.listen}: ${cause.message}`, {
          remedy: 'Choose another address for --listen.',
        });
      });
      const bound = server.address() as AddressInfo;
      const access = new Access(bound.address, host, settings.hosts, token);
      const site = { access, assets, probes: probeRoutes(monitor), data: dataRoutes(app, monitor) };
      server.on('request', (request, response) => void answer(site, request, response));

      const url = `http://${host.includes(':') ? `[${host}]` : host}:${bound.port}/`;
      if (!access.servesProbesOnly) app.log.info({ url }, `The console is at ${url}`);
      else
        app.log.warn(
          { url },
          `${url} serves only /health and /ready. For the console and /metrics, set TAILRACE_TOKEN.`,
        );
      await run();
    } finally {
      monitor.stop();
      server.close().closeAllConnections();
    }
  });
}

function parseAddress(text: string): { host: string; port: number } {
  const [, bracketed, plain, port] = /^(?:\[([\da-f:.]+)\]:|([\w.-]*):)?(\d{1,5})$/i.exec(text) ?? [];
  if (Number(port) <= 65_535) return { host: bracketed ?? (plain || '127.0.0.1'), port: Number(port) };
  throw new TailraceError('usage', '--listen takes HOST:PORT, as in 127.0.0.1:9400 or 0.0.0.0:9400.');
}

interface Site {
  readonly access: Access;
  /** Neither these nor the assets show any data. */
  readonly probes: Routes;
  readonly assets: Routes;
  readonly data: Routes;
}

async function answer(site: Site, request: IncomingMessage, response: ServerResponse): Promise<void> {
  const {
    status = 200,
    type = 'text/plain; charset=utf-8',
    body,
  } = await route(site, request).catch((error: unknown): Reply => ({
    status: error instanceof Refusal ? error.status : hasCode(error, 'usage', 'config') ? 400 : 500,
    body: `${explain(error)}\n`,
  }));
  const challenge = status === 401 && { 'www-authenticate': 'Bearer' };
  response.writeHead(status, { ...HEADERS, ...challenge, 'content-type': type }).end(body);
}

async function route({ access, probes, assets, data }: Site, request: IncomingMessage): Promise<Reply> {
  const [path, query] = request.url!.split('?', 2);
  const name = `${request.method === 'HEAD' ? 'GET' : request.method} ${path}`;
  if (!probes[name]) access.refuseForeigners(request);
  if (data[name]) access.requireToken(request);
  const handle = probes[name] ?? assets[name] ?? data[name];
  if (!handle) throw new Refusal(404, 'There is no such page.');
  return handle(new URLSearchParams(query));
}
