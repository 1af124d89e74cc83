import { TailraceError } from '../../change/error.ts';
import { LOG_LANE, type Positions } from '../../change/source.ts';
import type { Place } from './binlog/place.ts';
import { parseGtid, parseGtidSet, type GtidSet } from './gtids.ts';
import type { Moved } from './schema/exclusions.ts';
import type { Server } from './server.ts';

/** A place in the binlog. It is saved as JSON. */
export interface Position {
  readonly v: 1;
  readonly dialect: string;
  /** All that was read to its end. */
  readonly gtids: string;
  /**
   * The last transaction that was read, with the set before it. A restored server gives out the same GTIDs again, but
   * not at the same time. `rows` is there if only that many of its rows were read; it is then not among `gtids`.
   */
  readonly last?: { readonly gtid: string; readonly time: number; readonly before: string; readonly rows?: number };
  /** MariaDB, until a transaction has been read: where its binlog ended at the start. */
  readonly began?: Place | undefined;
  /** XA transactions that are prepared, by xid. */
  readonly prepared?: Readonly<Record<string, Prepared>>;
  readonly moved?: Moved | undefined;
}

/** Where to find the rows of a prepared XA transaction again. */
export interface Prepared {
  readonly gtid: string;
  readonly before: string;
}

export function positionsOf(position: Position): Positions {
  return { [LOG_LANE]: JSON.stringify(position) };
}

export async function headOf(server: Server): Promise<Positions> {
  return positionsOf({ v: 1, dialect: (await server.facts()).dialect, gtids: (await server.head()).toString() });
}

/** A server that was reset or restored gives out GTIDs again, so a checkpoint from before would pass for having them. */
export async function markAfter(server: Server, saved: Positions = {}): Promise<Positions> {
  const position = readPosition(saved);
  if (!position || (await isInHistory(server, position))) return headOf(server);
  throw new TailraceError('unavailable', 'The checkpoint has transactions that this server lacks.');
}

export async function isInHistory(server: Server, position: Position): Promise<boolean> {
  return (await server.facts()).dialect === position.dialect && server.isLogged(touched(position));
}

export function readPosition(positions: Positions): Position | undefined {
  const text = positions[LOG_LANE];
  if (text === undefined) return undefined;
  if (text.startsWith('{"v":1,"dialect"')) return JSON.parse(text) as Position;
  throw new TailraceError('setup', 'The checkpoint is from another kind of source, or from a newer Tailrace.', {
    remedy: 'Give this config another "name", or upgrade Tailrace.',
  });
}

export function reached(at: Positions, goal: Positions): boolean {
  const [here, there] = [readPosition(at), readPosition(goal)];
  if (!here || !there) return !there;
  return here.dialect === there.dialect && completed(here).contains(completed(there));
}

export function completed({ dialect, gtids }: Position): GtidSet {
  return parseGtidSet(dialect, gtids);
}

/** Also holds a transaction that was read in part. */
export function touched(position: Position): GtidSet {
  const gtids = completed(position);
  if (position.last?.rows !== undefined) gtids.add(parseGtid(position.last.gtid));
  return gtids;
}
