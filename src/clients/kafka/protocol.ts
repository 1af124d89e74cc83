import { array, boolean, bytes, int8, int16, int32, int64, nullableArray, nullableString } from './wire.ts';
import { string, struct, uuid, type Fields, type Struct, type Wire } from './wire.ts';

/** One version of one request. Each is the oldest that does the job, and every broker since Kafka 2.8 has it. */
export interface Api<Request, Response> {
  readonly name: string;
  readonly key: number;
  readonly version: number;
  readonly flexible: boolean;
  readonly request: Wire<Request>;
  readonly response: Wire<Response>;
}

function api<Request extends Fields, Response extends Fields>(
  { flexible = false, ...identity }: { name: string; key: number; version: number; flexible?: boolean },
  request: Request,
  response: Response,
): Api<Struct<Request>, Struct<Response>> {
  return { ...identity, flexible, request: struct(request), response: struct(response) };
}

const list = <F extends Fields>(fields: F): Wire<readonly Struct<F>[]> => array(struct(fields));

export type ByTopic<T> = readonly { readonly topic: string; readonly partitions: readonly T[] }[];

const byTopic = <T>(partition: Wire<T>): Wire<ByTopic<T>> => list({ topic: string, partitions: array(partition) });

const throttle = int32;
const error = int16;
const message = nullableString;
const partition = int32;
const producer = { producerId: int64, epoch: int16 };
const member = { group: string, generation: int32, memberId: string };
const partitionErrors = { throttle, topics: byTopic(struct({ partition, error })) };

export const apiVersions = api(
  { name: 'ApiVersions', key: 18, version: 0 },
  {},
  { error, apis: list({ key: int16, min: int16, max: int16 }) },
);

export const saslHandshake = api(
  { name: 'SaslHandshake', key: 17, version: 1 },
  { mechanism: string },
  { error, mechanisms: array(string) },
);

export const saslAuthenticate = api(
  { name: 'SaslAuthenticate', key: 36, version: 1 },
  { bytes },
  { error, message, bytes, lifetimeMs: int64 },
);

export const metadata = api(
  { name: 'Metadata', key: 3, version: 10, flexible: true },
  {
    topics: nullableArray(struct({ id: uuid, name: string })),
    create: boolean,
    withClusterRights: boolean,
    withTopicRights: boolean,
  },
  {
    throttle,
    brokers: list({ id: int32, host: string, port: int32, rack: string }),
    clusterId: string,
    controller: int32,
    topics: list({
      error,
      name: string,
      id: uuid,
      internal: boolean,
      partitions: list({
        error,
        partition,
        leader: int32,
        leaderEpoch: int32,
        replicas: array(int32),
        inSync: array(int32),
        offline: array(int32),
      }),
      rights: int32,
    }),
    rights: int32,
  },
);

export const createTopics = api(
  { name: 'CreateTopics', key: 19, version: 5, flexible: true },
  {
    topics: list({
      name: string,
      partitions: int32,
      replicas: int16,
      assignments: list({}),
      configs: list({ name: string, value: string }),
    }),
    timeoutMs: int32,
    validateOnly: boolean,
  },
  {
    throttle,
    topics: list({
      name: string,
      error,
      message,
      partitions: int32,
      replicas: int16,
      configs: list({ name: string, value: string, readOnly: boolean, source: int8, sensitive: boolean }),
    }),
  },
);

export const describeConfigs = api(
  { name: 'DescribeConfigs', key: 32, version: 1 },
  { resources: list({ type: int8, name: string, keys: nullableArray(string) }), withSynonyms: boolean },
  {
    throttle,
    resources: list({
      error,
      message,
      type: int8,
      name: string,
      configs: list({
        name: string,
        value: string,
        readOnly: boolean,
        source: int8,
        sensitive: boolean,
        synonyms: list({ name: string, value: string, source: int8 }),
      }),
    }),
  },
);

export const findCoordinator = api(
  { name: 'FindCoordinator', key: 10, version: 2 },
  { key: string, type: int8 },
  { throttle, error, message, id: int32, host: string, port: int32 },
);

export const initProducerId = api(
  { name: 'InitProducerId', key: 22, version: 3, flexible: true },
  { transactionalId: nullableString, timeoutMs: int32, ...producer },
  { throttle, error, ...producer },
);

export const addPartitionsToTxn = api(
  { name: 'AddPartitionsToTxn', key: 24, version: 1 },
  { transactionalId: string, ...producer, topics: byTopic(partition) },
  partitionErrors,
);

export const endTxn = api(
  { name: 'EndTxn', key: 26, version: 1 },
  { transactionalId: string, ...producer, commit: boolean },
  { throttle, error },
);

export const produce = api(
  { name: 'Produce', key: 0, version: 7 },
  {
    transactionalId: nullableString,
    acks: int16,
    timeoutMs: int32,
    topics: byTopic(struct({ partition, batch: bytes })),
  },
  { topics: byTopic(struct({ partition, error, offset: int64, time: int64, start: int64 })), throttle },
);

export const listOffsets = api(
  { name: 'ListOffsets', key: 2, version: 2 },
  { replica: int32, committedOnly: boolean, topics: byTopic(struct({ partition, time: int64 })) },
  { throttle, topics: byTopic(struct({ partition, error, time: int64, offset: int64 })) },
);

export const fetch = api(
  { name: 'Fetch', key: 1, version: 10 },
  {
    replica: int32,
    maxWaitMs: int32,
    minBytes: int32,
    maxBytes: int32,
    committedOnly: boolean,
    session: int32,
    sessionEpoch: int32,
    topics: byTopic(struct({ partition, leaderEpoch: int32, offset: int64, start: int64, maxBytes: int32 })),
    forgotten: byTopic(partition),
  },
  {
    throttle,
    error,
    session: int32,
    topics: byTopic(
      struct({
        partition,
        error,
        end: int64,
        stableEnd: int64,
        start: int64,
        aborted: list({ producerId: int64, firstOffset: int64 }),
        batches: bytes,
      }),
    ),
  },
);

export const joinGroup = api(
  { name: 'JoinGroup', key: 11, version: 4 },
  {
    group: string,
    sessionTimeoutMs: int32,
    rebalanceTimeoutMs: int32,
    memberId: string,
    type: string,
    protocols: list({ name: string, subscription: bytes }),
  },
  {
    throttle,
    error,
    generation: int32,
    protocol: string,
    leader: string,
    memberId: string,
    members: list({ memberId: string, subscription: bytes }),
  },
);

export const syncGroup = api(
  { name: 'SyncGroup', key: 14, version: 2 },
  { ...member, assignments: list({ memberId: string, assignment: bytes }) },
  { throttle, error, assignment: bytes },
);

/** What the members of a consumer group tell each other inside those two requests. */
export const subscription = struct({ version: int16, topics: array(string), userData: bytes });
export const assignment = struct({ version: int16, topics: byTopic(partition), userData: bytes });

export const heartbeat = api({ name: 'Heartbeat', key: 12, version: 2 }, member, { throttle, error });

export const leaveGroup = api(
  { name: 'LeaveGroup', key: 13, version: 2 },
  { group: string, memberId: string },
  { throttle, error },
);

export const offsetCommit = api(
  { name: 'OffsetCommit', key: 8, version: 5 },
  { ...member, topics: byTopic(struct({ partition, offset: int64, note: string })) },
  partitionErrors,
);

export const offsetFetch = api(
  { name: 'OffsetFetch', key: 9, version: 4 },
  { group: string, topics: byTopic(partition) },
  { throttle, topics: byTopic(struct({ partition, offset: int64, note: string, error })), error },
);
