import { viewOf } from '../../change/data-view.ts';
import { LOG_LANE, type Positions } from '../../change/source.ts';

/** A number while that is exact, as a BigInt for each row would be slow. The two kinds compare with `<` and `==`. */
export type Lsn = number | bigint;

/** Which history of which database a position belongs to. */
export interface Origin {
  readonly system: string;
  readonly timeline: number;
  readonly database: string;
  readonly publication: string;
}

/** How far a stream has come. LSNs are in decimal. */
export interface Progress {
  /** Every transaction whose commit record starts before this has been passed, and no other. */
  readonly lsn: string;
  /** The last of them. A replay that does not end on it comes from another history. */
  readonly last?: { readonly commit: string; readonly time: number } | undefined;
  /** A transaction of which so many changes have been passed. */
  readonly partial?: { readonly commit: string; readonly changes: number } | undefined;
}

export interface Position extends Origin, Progress {
  /** The lowest and the highest xid that were streamed, but not yet seen to be visible. */
  readonly unseen?: readonly [number, number] | undefined;
}

export function toPositions(position: Progress | Position): Positions {
  return { [LOG_LANE]: JSON.stringify(position) };
}

export function fromPositions(positions: Positions): Position | undefined {
  const text = positions[LOG_LANE];
  return text === undefined ? undefined : (JSON.parse(text) as Position);
}

export function reached(at: Positions, goal: Positions): boolean {
  const position = fromPositions(at);
  return position !== undefined && BigInt(position.lsn) >= BigInt(fromPositions(goal)!.lsn);
}

/** Reads `16/B374D848`. */
export function parseLsn(text: string): bigint {
  const [high, low] = text.split('/');
  return (BigInt(`0x${high}`) << 32n) | BigInt(`0x${low}`);
}

export function readLsn(bytes: Buffer, at: number): Lsn {
  const view = viewOf(bytes);
  const high = view.getUint32(at);
  return high < 2 ** 21 ? high * 2 ** 32 + view.getUint32(at + 4) : view.getBigUint64(at);
}
