import { setTimeout as sleep } from 'node:timers/promises';
import { TailraceError, type ErrorCode } from '../../change/error.ts';

type Meaning = readonly [status: number, code: ErrorCode, remedy?: string];

const LOGIN = 'Check "sasl" against the listener: its mechanism, and the user and password or the token.';
const SIZE = "Raise the topic's max.message.bytes.";
const REPLICAS = "Bring its brokers back, or lower the topic's min.insync.replicas.";

/** What a broker's error codes mean for us. One that is not listed is taken for an outage. */
const MEANINGS = {
  OFFSET_OUT_OF_RANGE: [1, 'gap'],
  UNKNOWN_TOPIC_OR_PARTITION: [3, 'unavailable'],
  LEADER_NOT_AVAILABLE: [5, 'unavailable'],
  NOT_LEADER_OR_FOLLOWER: [6, 'unavailable'],
  REQUEST_TIMED_OUT: [7, 'unavailable'],
  MESSAGE_TOO_LARGE: [10, 'rejected', SIZE],
  COORDINATOR_LOAD_IN_PROGRESS: [14, 'unavailable'],
  COORDINATOR_NOT_AVAILABLE: [15, 'unavailable', "On a small cluster, check its internal topics' replication factors."],
  NOT_COORDINATOR: [16, 'unavailable'],
  INVALID_TOPIC_EXCEPTION: [
    17,
    'config',
    'A topic name has at most 249 letters, digits, dots, dashes and underscores.',
  ],
  RECORD_LIST_TOO_LARGE: [18, 'rejected', "Raise the topic's segment.bytes."],
  NOT_ENOUGH_REPLICAS: [19, 'unavailable', REPLICAS],
  NOT_ENOUGH_REPLICAS_AFTER_APPEND: [20, 'unavailable', REPLICAS],
  ILLEGAL_GENERATION: [22, 'fenced'],
  INCONSISTENT_GROUP_PROTOCOL: [23, 'setup', 'Another kind of consumer uses this group. Give ours a name of its own.'],
  INVALID_GROUP_ID: [24, 'config'],
  UNKNOWN_MEMBER_ID: [25, 'fenced'],
  INVALID_SESSION_TIMEOUT: [26, 'setup', "Check the broker's group.min.session.timeout.ms."],
  REBALANCE_IN_PROGRESS: [27, 'fenced'],
  TOPIC_AUTHORIZATION_FAILED: [29, 'setup', 'Grant this user Describe, Read and Write on it, and Create if it is new.'],
  GROUP_AUTHORIZATION_FAILED: [30, 'setup', 'Grant this user Read on the group.'],
  CLUSTER_AUTHORIZATION_FAILED: [31, 'setup', 'Grant this user Write on its topics, or IdempotentWrite.'],
  INVALID_TIMESTAMP: [32, 'setup', "Set this machine's clock right."],
  UNSUPPORTED_SASL_MECHANISM: [33, 'setup', LOGIN],
  ILLEGAL_SASL_STATE: [34, 'setup', 'This listener takes no login. Remove "sasl", or use another port.'],
  TOPIC_ALREADY_EXISTS: [36, 'unavailable'],
  INVALID_PARTITIONS: [37, 'setup', 'Change "partitions".'],
  INVALID_REPLICATION_FACTOR: [38, 'setup', 'Set "replication_factor" to no more than the number of brokers.'],
  INVALID_CONFIG: [40, 'setup', 'Create the topic yourself.'],
  NOT_CONTROLLER: [41, 'unavailable'],
  INVALID_REQUEST: [42, 'setup'],
  POLICY_VIOLATION: [44, 'setup', 'Set "partitions" and "replication_factor" to suit, or create the topic yourself.'],
  OUT_OF_ORDER_SEQUENCE_NUMBER: [45, 'unavailable'],
  INVALID_PRODUCER_EPOCH: [47, 'fenced'],
  INVALID_TXN_STATE: [48, 'unavailable'],
  INVALID_TRANSACTION_TIMEOUT: [50, 'setup', 'Lower "transaction_timeout_seconds" to transaction.max.timeout.ms.'],
  CONCURRENT_TRANSACTIONS: [51, 'unavailable'],
  TRANSACTIONAL_ID_AUTHORIZATION_FAILED: [53, 'setup', 'Grant this user Write on that id, or set "fencing: false".'],
  OPERATION_NOT_ATTEMPTED: [55, 'unavailable'],
  SASL_AUTHENTICATION_FAILED: [58, 'setup', LOGIN],
  OFFSET_NOT_AVAILABLE: [78, 'unavailable'],
  MEMBER_ID_REQUIRED: [79, 'unavailable'],
  INVALID_RECORD: [87, 'rejected', 'A compacted topic takes only records that have a key.'],
  PRODUCER_FENCED: [90, 'fenced'],
} as const satisfies Record<string, Meaning>;

export type Refusal = keyof typeof MEANINGS;

const REFUSALS = new Map(Object.entries(MEANINGS).map(([name, [status]]) => [status as number, name as Refusal]));

/** A broker's own answer, as opposed to a connection's fault. */
export class KafkaError extends TailraceError {
  readonly refusal: Refusal | undefined;

  constructor(status: number, action: string, detail?: string | null) {
    const refusal = REFUSALS.get(status);
    const [, code, remedy]: Meaning = refusal ? MEANINGS[refusal] : [status, 'unavailable'];
    super(code, `Kafka could not ${action}: ${refusal ?? `error ${status}`}${detail ? ` (${detail})` : ''}`, {
      remedy,
    });
    this.refusal = refusal;
  }
}

export function check(status: number, action: string, detail?: string | null): void {
  if (status !== 0) throw new KafkaError(status, action, detail);
}

export function means(status: number, ...refusals: Refusal[]): boolean {
  return refusals.some((refusal) => MEANINGS[refusal][0] === status);
}

/** Refusals that only say that the cluster has not settled yet, as just after a topic was made or a commit. */
const UNSETTLED: readonly (Refusal | undefined)[] = [
  'UNKNOWN_TOPIC_OR_PARTITION',
  'LEADER_NOT_AVAILABLE',
  'NOT_LEADER_OR_FOLLOWER',
  'OFFSET_NOT_AVAILABLE',
  'COORDINATOR_LOAD_IN_PROGRESS',
  'COORDINATOR_NOT_AVAILABLE',
  'NOT_COORDINATOR',
  'NOT_CONTROLLER',
  'CONCURRENT_TRANSACTIONS',
  'OPERATION_NOT_ATTEMPTED',
];
const PATIENCE_MS = 15_000;

/** Asks again while the cluster settles. Not for writing records, whose order a repeat could break. */
export async function patiently<T>(ask: () => Promise<T>): Promise<T> {
  const deadline = Date.now() + PATIENCE_MS;
  for (let pause = 1; ; pause = Math.min(2 * pause, 200)) {
    try {
      return await ask();
    } catch (error) {
      if (!(error instanceof KafkaError && UNSETTLED.includes(error.refusal)) || Date.now() > deadline) throw error;
      await sleep(pause);
    }
  }
}
