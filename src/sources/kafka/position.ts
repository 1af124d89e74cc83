import { TailraceError } from '../../change/error.ts';
import type { Positions } from '../../change/source.ts';
import type { TopicPartition } from '../../clients/kafka/partition.ts';

/** A place in one partition. */
export interface Position {
  /** Tells a topic from an earlier one of the same name. */
  readonly topicId: string;
  /** Of the next record to read. */
  readonly offset: number;
  /** Of the definition that the sink has been told of. */
  readonly version: number;
  /** When the lane was last seen to be caught up, or else first read, in milliseconds since 1970. */
  readonly freshAt?: number;
  /** Why the record at `offset` cannot be delivered. */
  readonly fault?: string | undefined;
}

export function laneName({ topic, partition }: TopicPartition): string {
  return `${topic}:${partition}`;
}

export function writePosition({ topicId, offset, version, freshAt, fault }: Position): string {
  return JSON.stringify({ topicId, offset, version, freshAt, fault });
}

export function readPosition(text: string): Position {
  return JSON.parse(text) as Position;
}

export function laneFault(lane: string, { offset, fault }: Position): TailraceError {
  return new TailraceError('undecodable', `Record ${lane}@${offset} stops its partition. ${fault}`, {
    remedy: `Mend the cause and restart, or pass over it with "skip_records: [${lane}@${offset}]" under "source".`,
  });
}

/** Throws once nothing but stopped lanes stands in the way, since waiting would then be in vain. */
export function reached(at: Positions, goal: Positions): boolean {
  let fault: TailraceError | undefined;
  for (const [lane, text] of Object.entries(goal)) {
    if (at[lane] === undefined) return false;
    const [here, there] = [readPosition(at[lane]), readPosition(text)];
    if (here.topicId === there.topicId && here.offset >= there.offset && here.version >= there.version) continue;
    if (!here.fault) return false;
    fault ??= laneFault(lane, here);
  }
  if (fault) throw fault;
  return true;
}
