import { inflateSync } from 'node:zlib';
import { uint32BE, uint32LE } from '../../../formats/fixed-width.ts';
import { exact, type Gtid } from '../gtids.ts';
import { uuidText } from '../values/addresses.ts';
import { Input, malformed } from './input.ts';

export const EventType = {
  query: 2,
  rotate: 4,
  formatDescription: 15,
  xid: 16,
  executeLoadQuery: 18,
  tableMap: 19,
  incident: 26,
  heartbeat: 27,
  gtid: 33,
  anonymousGtid: 34,
  xaPrepare: 38,
  partialUpdateRows: 39,
  transactionPayload: 40,
  taggedGtid: 42,
  mariadbGtid: 162,
  compressedQuery: 165,
} as const;

/** Offsets in the header of every event. */
export const Header = { time: 0, type: 4, serverId: 5, size: 9, nextOffset: 13, flags: 17, length: 19 } as const;

/** One event in `bytes[start..end)`: its header and its body, without a checksum. */
export interface Event {
  readonly type: number;
  readonly bytes: Buffer;
  readonly start: number;
  readonly end: number;
  /** Where it starts in its file, modulo 4 GiB. */
  readonly offset: number;
}

export function bodyOf({ bytes, start, end }: Event): Input {
  return new Input(bytes, start + Header.length, end);
}

/** In microseconds since 1970, to the second. */
export function timeOf({ bytes, start }: Event): number {
  return uint32LE(bytes, start + Header.time) * 1e6;
}

/** What a GTID event says of the events that follow it. */
export interface Opening {
  readonly gtid: Gtid;
  /** Microseconds since 1970. */
  readonly time: number;
  /** Whether a commit will end them. If not, a BEGIN may still follow. */
  readonly begun: boolean;
}

const MARIADB_STANDALONE = 1;
const lastUuid = { bytes: Buffer.alloc(16), text: uuidText(Buffer.alloc(16)) };

export function readOpening(event: Event): Opening {
  const body = bodyOf(event);
  if (event.type === EventType.taggedGtid) return readTaggedGtid(body);
  if (event.type === EventType.mariadbGtid) {
    const number = exact(body.uint(8));
    const source = `${body.uint(4)}-${uint32LE(event.bytes, event.start + Header.serverId)}`;
    const time = timeOf(event);
    return { gtid: { source, number, text: `${source}-${number}` }, time, begun: !(body.byte() & MARIADB_STANDALONE) };
  }

  body.skip(1); // Flags.
  const uuid = body.skip(16);
  for (let at = 0; at < 16; at++) {
    if (event.bytes[uuid + at] === lastUuid.bytes[at]) continue;
    event.bytes.copy(lastUuid.bytes, 0, uuid, uuid + 16);
    lastUuid.text = uuidText(lastUuid.bytes);
  }
  const number = exact(body.uint(8));
  body.skip(17); // The logical clock.
  // The top bit of this server's commit time says that the original one follows. What came from 5.7 has none.
  const low = body.uint(6);
  const high = body.byte();
  const time = (high & 0x80 && body.uint(7)) || low + (high & 0x7f) * 2 ** 48;
  return { gtid: { source: lastUuid.text, number, text: `${lastUuid.text}:${number}` }, time, begun: false };
}

/** In the form of MySQL's serialization library: a header, then numbered fields made of variable-length integers. */
function readTaggedGtid(body: Input): Opening {
  const integer = (): number => {
    const first = body.byte();
    let extra = 0;
    while (extra < 8 && (first >> extra) & 1) extra++;
    return extra === 8 ? body.uint(8) : (first >> (extra + 1)) + body.uint(extra) * 2 ** (7 - extra);
  };
  const field = <Value>(id: number, read: () => Value): Value => {
    if (integer() !== id) throw malformed('a tagged GTID');
    return read();
  };
  for (let header = 0; header < 3; header++) integer();
  field(0, integer);
  const uuid = field(1, () => uuidText(Buffer.from(Array.from({ length: 16 }, integer))));
  const number = exact(field(2, integer) / 2);
  const tag = field(3, () => body.slice(integer()).toString());
  field(4, integer);
  field(5, integer);
  const immediate = field(6, integer);
  const time = (integer() === 7 && integer()) || immediate;
  const source = tag ? `${uuid}:${tag}` : uuid;
  return { gtid: { source, number, text: `${source}:${number}` }, time, begun: false };
}

export interface Query {
  readonly schema: string;
  /** In the client's character set. */
  readonly text: Buffer;
  readonly collation: number | undefined;
  /** The low bits of `sql_mode`. */
  readonly sqlMode: number;
}

const QUERY_HEADER = 13;
const LOAD_HEADER = 13;
const StatusVariable = { flags: 0, sqlMode: 1, autoIncrement: 3, charset: 4, catalog: 6 } as const;

/** Tells the commonest query without taking it apart. */
export function isBegin({ type, bytes, start, end }: Event): boolean {
  const body = start + Header.length;
  if (type !== EventType.query || body + QUERY_HEADER > end) return false;
  const text = body + QUERY_HEADER + bytes.readUInt16LE(body + 11) + bytes[body + 8]! + 1;
  return end - text === 5 && uint32BE(bytes, text) === 0x42454749; // BEGI
}

export function readQuery(event: Event): Query {
  const body = bodyOf(event);
  body.skip(8); // The thread and the duration.
  const schemaLength = body.byte();
  body.skip(2); // The error code.
  const statusLength = body.uint(2);
  if (event.type === EventType.executeLoadQuery) body.skip(LOAD_HEADER);
  const status = new Input(body.slice(statusLength));
  const schema = body.slice(schemaLength).toString();
  body.skip(1);
  const text = event.type === EventType.compressedQuery ? inflate(body) : body.slice();

  // Variables have no lengths, but both servers write these first.
  let sqlMode = 0;
  while (!status.isDone) {
    const code = status.byte();
    if (code === StatusVariable.charset) return { schema, text, sqlMode, collation: status.uint(2) };
    if (code === StatusVariable.sqlMode) sqlMode = status.slice(8).readInt32LE();
    else if (code === StatusVariable.catalog) status.skip(status.byte());
    else if (code === StatusVariable.flags || code === StatusVariable.autoIncrement) status.skip(4);
    else break;
  }
  return { schema, text, sqlMode, collation: undefined };
}

/** MariaDB's compression of events and of columns: a byte of flags, the length in big-endian order, then zlib. */
export function inflate(input: Input, unzip: typeof inflateSync = inflateSync): Buffer {
  const length = input.slice(input.byte() & 7).reduce((sum, byte) => 256 * sum + byte, 0);
  try {
    return unzip(input.slice(), { maxOutputLength: Math.min(length, 2 ** 30) });
  } catch (error) {
    throw malformed('compressed data', error);
  }
}

/** As XA statements spell it in the binlog. */
export function readXaPrepare(event: Event): { xid: string; onePhase: boolean } {
  const body = bodyOf(event);
  const onePhase = body.byte() !== 0;
  const format = body.uint(4);
  const parts = [body.uint(4), body.uint(4)].map((length) => `x'${body.slice(length).toString('hex')}'`);
  return { xid: [...parts, format].join(','), onePhase };
}
