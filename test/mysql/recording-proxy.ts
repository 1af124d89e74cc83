import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { cleanUp } from '../support/index.ts';

const GTID_EVENTS = [33, 162];
const FILE_EVENTS = [4, 15];

/** Passes unencrypted connections on, and keeps what the server says. */
export async function recordingProxy(url: string) {
  const target = new URL(url);
  const answers: Buffer[][] = [];
  const proxy = createServer((client) => {
    const server = connect(Number(target.port), target.hostname);
    const answer: Buffer[] = [];
    answers.push(answer);
    server.on('data', (piece: Buffer) => answer.push(piece));
    for (const [from, to] of [
      [client, server],
      [server, client],
    ] as const) {
      from
        .setNoDelay()
        .on('error', () => {})
        .on('close', () => to.destroy())
        .pipe(to);
    }
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  cleanUp(() => void proxy.close());

  const eventsIn = (bytes: Buffer) => {
    const events = [];
    for (
      let at = 0, end;
      at + 4 <= bytes.length && (end = at + 4 + bytes.readUIntLE(at, 3)) <= bytes.length;
      at = end
    ) {
      const event = bytes.subarray(at + 5, end);
      if (event.length >= 19 && event.readUInt32LE(9) === event.length) events.push(event);
    }
    return events;
  };
  return {
    url: `${Object.assign(new URL(url), { port: (proxy.address() as AddressInfo).port }).href}?ssl-mode=DISABLED`,
    /** The binlog's opening events, then those of each transaction that has an event at one of these offsets. */
    eventsAround(offsets: number[]) {
      const events = answers.map((answer) => eventsIn(Buffer.concat(answer))).findLast((found) => found.length > 0)!;
      const groups: Buffer[][] = [[]];
      for (const event of events) {
        if (GTID_EVENTS.includes(event[4]!)) groups.push([]);
        groups.at(-1)!.push(event);
      }
      const wanted = groups.filter((group) =>
        group.some((event) => offsets.includes(event.readUInt32LE(13) - event.length)),
      );
      return [...groups[0]!.filter((event) => FILE_EVENTS.includes(event[4]!)), ...wanted.flat()];
    },
  };
}
