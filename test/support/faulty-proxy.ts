import { EventEmitter, once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { cleanUp } from './clean-up.ts';

type Direction = 'requests' | 'responses';

interface Link {
  requests: Socket;
  responses: Socket;
  abandoned: boolean;
}

/**
 * A TCP proxy that breaks on cue. `url` is the target's, with the proxy's port. A function as the target is asked at
 * each connection, for a server that must know the proxy's port before it starts.
 */
export async function faultyProxy(target: string | (() => string)) {
  const targetUrl = () => new URL(typeof target === 'string' ? target : target());
  const links = new Set<Link>();
  const stalled = new Set<Direction>();
  let refusing = false;
  const traffic = new EventEmitter<{ bytes: [count: number] }>().setMaxListeners(0);

  const forward = (link: Link, direction: Direction, to: Socket) => {
    const from = link[direction].setNoDelay();
    from.on('data', (bytes) => {
      if (link.abandoned) return;
      if (!to.write(bytes)) from.pause();
      traffic.emit('bytes', bytes.length);
    });
    to.on('drain', () => stalled.has(direction) || from.resume());
    from.on('error', () => {}).on('close', () => link.abandoned || to.end());
    if (stalled.has(direction)) from.pause();
  };
  const server = createServer((client) => {
    if (refusing) return void client.resetAndDestroy();
    const { hostname, port } = targetUrl();
    const link = { requests: client, responses: connect(Number(port), hostname), abandoned: false };
    links.add(link);
    forward(link, 'requests', link.responses);
    forward(link, 'responses', link.requests);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;

  /** Closes every open connection at both ends. New ones work. */
  const cut = () => {
    for (const link of links) for (const socket of [link.requests, link.responses]) socket.destroy();
    links.clear();
  };
  cleanUp(() => (cut(), server.close()));

  return {
    port,
    get url() {
      return Object.assign(targetUrl(), { host: `127.0.0.1:${port}` }).href;
    },
    /** Tells of each piece that it passes on, in either direction. */
    traffic,
    cut,
    /** An outage: cuts, and resets new connections until `heal`. */
    refuse() {
      refusing = true;
      cut();
    },
    /** Open connections lose every byte from now on, and neither end hears of the other's close. New ones work. */
    halfOpen() {
      for (const link of links) link.abandoned = true;
    },
    /** Holds bytes back, on old and new connections, until `heal`. Both directions, unless one is named. */
    stall(only?: Direction) {
      for (const direction of only ? [only] : (['requests', 'responses'] as const)) {
        stalled.add(direction);
        for (const link of links) link[direction].pause();
      }
    },
    heal() {
      refusing = false;
      stalled.clear();
      for (const link of links) for (const socket of [link.requests, link.responses]) socket.resume();
    },
  };
}
