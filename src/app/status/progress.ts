import type { CheckpointStore } from '../../change/sink.ts';
import type { Positions } from '../../change/source.ts';
import { qualifiedName } from '../../change/table.ts';
import {
  LANES,
  LAST_ERROR,
  positionsOf,
  readRecord,
  readRecords,
  TABLES,
  type ErrorRecord,
  type LaneRecord,
  type TableRecord,
} from '../../pipeline/checkpoint.ts';
import { HEARTBEAT_INTERVAL_MS, HEARTBEATS, type Heartbeat } from '../../pipeline/heartbeat.ts';
import { LAST_VERIFICATION, type Verification } from '../../pipeline/requests.ts';

export interface CopyStatus {
  readonly table: string;
  readonly rows: number;
  /** From 0 to 1. */
  readonly progress: number;
}

/** How a sink stands by its own checkpoint. */
export interface Progress {
  readonly positions: Positions;
  /** In seconds, by lane. */
  readonly lags: ReadonlyMap<string, number>;
  /** Changes whenever changes or a heartbeat have arrived. */
  readonly stamp: string;
  readonly tables: number;
  readonly copies: readonly CopyStatus[];
  /** Tables that need a copy which the config leaves to the user. */
  readonly stale: readonly { readonly table: string; readonly reason: string }[];
  readonly error: ErrorRecord | undefined;
  readonly verification: Verification | undefined;
}

export async function readProgress(store: CheckpointStore): Promise<Progress> {
  const tables = [...(await readRecords<TableRecord>(store, TABLES)).values()];
  const error = await readRecord<ErrorRecord>(store, LAST_ERROR);
  const verification = await readRecord<Verification>(store, LAST_VERIFICATION);
  const heartbeats = await readRecords<Heartbeat>(store, HEARTBEATS);
  const lanes = await readRecords<LaneRecord>(store, LANES);
  const lags = new Map([...lanes].map(([name, lane]) => [name, lagOf(lane, heartbeats.get(name), Date.now()) / 1000]));
  return {
    positions: positionsOf(lanes, 'position'),
    lags,
    stamp: JSON.stringify([
      [...heartbeats.values()],
      positionsOf(lanes, 'position'),
      tables.map(({ copy }) => copy?.rows),
    ]),
    tables: tables.length,
    copies: tables
      .flatMap(({ table, copy }) =>
        copy ? [{ table: qualifiedName(table), rows: copy.rows, progress: copy.progress }] : [],
      )
      .sort((a, b) => b.progress - a.progress || a.table.localeCompare(b.table)),
    stale: tables.flatMap(({ table, stale }) => (stale ? [{ table: qualifiedName(table), reason: stale }] : [])),
    error,
    verification,
  };
}

/**
 * How long the heartbeat that is due has been on its way, or else how long the last one took. Nothing that is still
 * to come can be older than the last commit that has arrived.
 */
function lagOf({ committedAt, savedAt }: LaneRecord, heartbeat: Heartbeat | undefined, now: number): number {
  if (!heartbeat) return now - (committedAt ?? savedAt);
  const overdue = now - heartbeat.at - HEARTBEAT_INTERVAL_MS;
  return Math.min(Math.max(overdue, heartbeat.took), now - (committedAt ?? 0));
}
