import { createHash } from 'node:crypto';
import { TailraceError } from '../change/error.ts';
import type { Key } from '../change/key.ts';
import type { CheckpointStore } from '../change/sink.ts';
import type { Positions } from '../change/source.ts';
import { qualifiedName, type Table } from '../change/table.ts';
import type { FlowOptions } from './flow-options.ts';

const FORMAT = 1;

/** `lane/NAME` */
export interface LaneRecord {
  readonly position: string;
  /** The last marker before which everything has arrived, copies and repairs included. */
  readonly settled?: string | undefined;
  /** When it was saved, in milliseconds since 1970. */
  readonly savedAt: number;
  /** The commit time of the last change that it covers, likewise. */
  readonly committedAt?: number | undefined;
}

/** `table/HASH` */
export interface TableRecord {
  readonly table: Table;
  readonly memo?: unknown;
  /** The identity of its target. */
  readonly target: string;
  readonly copy?: CopyProgress | undefined;
  /** It must be compared with the source, and mended. */
  readonly repair?: boolean | undefined;
  /** Keys whose rows must be read again. */
  readonly queue?: readonly Key[] | undefined;
  /** Why it needs a copy that the config leaves to the user. */
  readonly stale?: string | undefined;
}

export interface CopyProgress {
  /** The sink's rows may have missed changes, so an update that leaves cells alone would make a row that never was. */
  isBehind?: boolean | undefined;
  cursor?: string | undefined;
  /** All its ranges have been sent. Queued keys may remain. */
  ranged?: boolean;
  /** Cursors of rows that were added meanwhile, to be read next. */
  later?: readonly string[] | undefined;
  /** The target may hold rows that the table no longer has. */
  readonly sweep: boolean;
  progress: number;
  rows: number;
}

/** `error`: why the sink is stopped or waiting. */
export interface ErrorRecord {
  readonly code: string;
  readonly message: string;
  readonly remedy?: string | undefined;
  readonly at: number;
}

export const LANES = 'lane/';
export const TABLES = 'table/';
export const LAST_ERROR = 'error';

export function tableRecordName(table: Table): string {
  return TABLES + createHash('sha256').update(qualifiedName(table)).digest('hex').slice(0, 32);
}

export function encodeRecord(record: object): string {
  return JSON.stringify({ format: FORMAT, ...record });
}

/** The records under a prefix, by the rest of their names. */
export async function readRecords<T>(store: CheckpointStore, prefix: string): Promise<Map<string, T>> {
  const records = new Map<string, T>();
  for (const [name, text] of await store.read(prefix)) {
    const { format, ...record } = parse(name, text);
    if (format !== FORMAT) {
      throw new TailraceError(
        'setup',
        `Checkpoint record ${name} has format ${String(format)}, which this release does not know.`,
        {
          remedy: 'Run the release that wrote it, or a newer one.',
        },
      );
    }
    records.set(name.slice(prefix.length), record as T);
  }
  return records;
}

export async function readRecord<T>(store: CheckpointStore, name: string): Promise<T | undefined> {
  return (await readRecords<T>(store, name)).get('');
}

export function positionsOf(lanes: ReadonlyMap<string, LaneRecord>, which: 'position' | 'settled'): Positions {
  return Object.fromEntries([...lanes].flatMap(([lane, record]) => (record[which] ? [[lane, record[which]]] : [])));
}

/** Whether the checkpoint says that all before `mark` is in the sink. */
export async function hasArrived({ source, sink }: FlowOptions, mark: Positions): Promise<boolean> {
  return source.reached(positionsOf(await readRecords<LaneRecord>(sink.store, LANES), 'settled'), mark);
}

function parse(name: string, text: string): { format?: unknown } {
  try {
    return { ...(JSON.parse(text) as object) };
  } catch (cause) {
    throw new TailraceError('undecodable', `Checkpoint record ${name} is not JSON.`, {
      remedy: "Restore it, or remove the sink's checkpoint to have everything copied again.",
      cause,
    });
  }
}
