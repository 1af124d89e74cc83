import { messageOf, TailraceError } from '../../change/error.ts';
import { readRecords, splitBatches, type StoredBatch } from './batch-reader.ts';
import type { Connection } from './connection.ts';
import { check, means } from './error.ts';
import { flatten, nest, partitionName, type PartitionOffset } from './partition.ts';
import { fetch } from './protocol.ts';
import type { KafkaRecord } from './record.ts';

export interface FetchedBatches {
  /** As `partitionName` gives it. */
  readonly name: string;
  readonly batches: StoredBatch[];
  readonly end: number;
  /** Where the first open transaction starts, or else the end. */
  readonly stableEnd: number;
}

export interface FetchOptions {
  /** How long a broker with nothing to send holds a request. */
  readonly maxWaitMs: number;
  /** Also read the records of open and aborted transactions. */
  readonly uncommitted?: boolean;
}

const FETCH_BYTES = 1 << 20;
const PARTITION_LIMITS = { maxBytes: 1 << 19, leaderEpoch: -1, start: -1 };
const NO_SESSION = { session: 0, sessionEpoch: -1, forgotten: [] };

/** Asks a leader for batches, which it sends as soon as it has any. */
export async function fetchBatches(
  leader: Connection,
  wanted: readonly PartitionOffset[],
  { maxWaitMs, uncommitted = false }: FetchOptions,
): Promise<FetchedBatches[]> {
  const response = await leader.request(fetch, {
    ...NO_SESSION,
    replica: -1,
    maxWaitMs,
    minBytes: 1,
    maxBytes: FETCH_BYTES,
    committedOnly: !uncommitted,
    topics: nest(wanted, ({ partition, offset }) => ({ partition, offset, ...PARTITION_LIMITS })),
  });
  check(response.error, 'send records');
  return flatten(response.topics).map((answer) => {
    const name = partitionName(answer);
    if (answer.error !== 0 && !means(answer.error, 'OFFSET_NOT_AVAILABLE')) {
      check(answer.error, `read ${name} from offset ${wanted.find((at) => partitionName(at) === name)?.offset}`);
    }
    return {
      name,
      batches: splitBatches(answer.batches, answer.aborted),
      end: answer.end,
      stableEnd: answer.stableEnd,
    };
  });
}

/** Adds a batch's records, from an offset on, to `records`. Returns the bytes that they keep alive. */
export function unpack({ bytes, isData }: StoredBatch, from: PartitionOffset, records: KafkaRecord[]): number {
  try {
    return isData ? readRecords(bytes, from.offset, records) : 0;
  } catch (cause) {
    const place = `${partitionName(from)} at offset ${from.offset}`;
    throw new TailraceError('undecodable', `The batch in ${place} is damaged. ${messageOf(cause)}`, { cause });
  }
}
