import { messageOf, TailraceError } from '../../change/error.ts';
import { readRecords, splitBatches, type StoredBatch } from './batch-reader.ts';
import type { Api, Connection } from './connection.ts';
import { check, means } from './error.ts';
import { createAPI, fetchV12, type Reader } from './library.ts';
import { nest, partitionName, type PartitionOffset } from './partition.ts';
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
const PARTITION_LIMITS = { partitionMaxBytes: 1 << 19, currentLeaderEpoch: -1, lastFetchedEpoch: -1 };
const NO_SESSION = [0, -1] as const;

type Answer = FetchedBatches & { readonly errorCode: number };

/** The library's parser would make an object of every record and header. This one leaves the batches as they are. */
const fetch: Api<Parameters<typeof fetchV12.createRequest>, Answer[]> = createAPI(
  fetchV12.api.key,
  fetchV12.api.version,
  fetchV12.createRequest,
  (_id, _key, _version, input) => {
    const [_throttle, errorCode, _session] = [input.readInt32(), input.readInt16(), input.readInt32()];
    check(errorCode, 'send records');
    return input.readArray(readTopic).flat();
  },
);

function readTopic(input: Reader): Answer[] {
  const topic = input.readString();
  return input.readArray(() => {
    const [partition, errorCode] = [input.readInt32(), input.readInt16()];
    const [end, stableEnd, _start] = [input.readInt64(), input.readInt64(), input.readInt64()];
    const aborted = input.readArray(() => ({ producerId: input.readInt64(), firstOffset: Number(input.readInt64()) }));
    const _preferredReplica = input.readInt32();
    const batches = splitBatches(input.readBytes(), aborted);
    return {
      name: partitionName({ topic, partition }),
      errorCode,
      batches,
      end: Number(end),
      stableEnd: Number(stableEnd),
    };
  });
}

/** Asks a leader for batches, which it sends as soon as it has any. */
export async function fetchBatches(
  leader: Connection,
  wanted: readonly PartitionOffset[],
  { maxWaitMs, uncommitted = false }: FetchOptions,
): Promise<FetchedBatches[]> {
  const topics = nest(wanted, ({ partition, offset }) => ({
    partition,
    fetchOffset: BigInt(offset),
    ...PARTITION_LIMITS,
  })).map(({ name, partitions }) => ({ topicId: name, partitions }));
  const isolation = uncommitted ? 0 : 1;
  const answers = await leader.request(fetch, maxWaitMs, 1, FETCH_BYTES, isolation, ...NO_SESSION, topics, [], '');
  for (const { name, errorCode } of answers) {
    if (errorCode === 0 || means(errorCode, 'OFFSET_NOT_AVAILABLE')) continue;
    check(errorCode, `read ${name} from offset ${wanted.find((at) => partitionName(at) === name)?.offset}`);
  }
  return answers;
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
