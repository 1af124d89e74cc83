import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, TailraceError, type ErrorCode } from '../../change/error.ts';
import { isTlsFault } from '../tls-fault.ts';
import { AuthenticationError, ProtocolError, protocolErrorsCodesById } from './library.ts';

type Meaning = readonly [code: ErrorCode, remedy?: string];

const LOGIN = 'Check "sasl" against the listener: its mechanism, and the user and password or the token.';
const TLS = 'Check "tls" against the listener: whether it speaks TLS, its certificate, and whether it wants ours.';
const SIZE = "Raise the topic's max.message.bytes.";
const REPLICAS = "Bring its brokers back, or lower the topic's min.insync.replicas.";

/** What a broker's error codes mean for us. One that is not listed is taken for an outage. */
const MEANINGS: Readonly<Record<string, Meaning>> = {
  OFFSET_OUT_OF_RANGE: ['gap'],
  MESSAGE_TOO_LARGE: ['rejected', SIZE],
  COORDINATOR_NOT_AVAILABLE: ['unavailable', "On a small cluster, check its internal topics' replication factors."],
  INVALID_TOPIC_EXCEPTION: ['config', 'A topic name has at most 249 letters, digits, dots, dashes and underscores.'],
  RECORD_LIST_TOO_LARGE: ['rejected', "Raise the topic's segment.bytes."],
  NOT_ENOUGH_REPLICAS: ['unavailable', REPLICAS],
  NOT_ENOUGH_REPLICAS_AFTER_APPEND: ['unavailable', REPLICAS],
  ILLEGAL_GENERATION: ['fenced'],
  INCONSISTENT_GROUP_PROTOCOL: ['setup', 'Another kind of consumer uses this group. Give ours a name of its own.'],
  INVALID_GROUP_ID: ['config'],
  UNKNOWN_MEMBER_ID: ['fenced'],
  INVALID_SESSION_TIMEOUT: ['setup', "Check the broker's group.min.session.timeout.ms."],
  REBALANCE_IN_PROGRESS: ['fenced'],
  TOPIC_AUTHORIZATION_FAILED: ['setup', 'Grant this user Describe, Read and Write on it, and Create if it is new.'],
  GROUP_AUTHORIZATION_FAILED: ['setup', 'Grant this user Read on the group.'],
  CLUSTER_AUTHORIZATION_FAILED: ['setup', 'Grant this user Write on its topics, or IdempotentWrite.'],
  INVALID_TIMESTAMP: ['setup', "Set this machine's clock right."],
  UNSUPPORTED_SASL_MECHANISM: ['setup', LOGIN],
  ILLEGAL_SASL_STATE: ['setup', 'This listener takes no login. Remove "sasl", or use another port.'],
  INVALID_PARTITIONS: ['setup', 'Change "partitions".'],
  INVALID_REPLICATION_FACTOR: ['setup', 'Set "replication_factor" to no more than the number of brokers.'],
  INVALID_CONFIG: ['setup', 'Create the topic yourself.'],
  INVALID_REQUEST: ['setup'],
  POLICY_VIOLATION: ['setup', 'Set "partitions" and "replication_factor" to suit, or create the topic yourself.'],
  INVALID_PRODUCER_EPOCH: ['fenced'],
  INVALID_TRANSACTION_TIMEOUT: ['setup', 'Lower "transaction_timeout_seconds" to transaction.max.timeout.ms.'],
  TRANSACTIONAL_ID_AUTHORIZATION_FAILED: ['setup', 'Grant this user Write on that id, or set "fencing: false".'],
  SASL_AUTHENTICATION_FAILED: ['setup', LOGIN],
  INVALID_RECORD: ['rejected', 'A compacted topic takes only records that have a key.'],
  NON_EMPTY_GROUP: ['busy', 'Stop the processes that run this sink first.'],
  PRODUCER_FENCED: ['fenced'],
};

/** A broker's own answer, as opposed to a connection's fault. */
export class KafkaError extends TailraceError {
  /** Kafka's name for the error code. */
  readonly refusal: string;

  constructor(refusal: string, action: string, detail?: string | null) {
    const [code, remedy] = MEANINGS[refusal] ?? ['unavailable'];
    super(code, `Kafka could not ${action}: ${refusal}${detail ? ` (${detail})` : ''}`, { remedy });
    this.refusal = refusal;
  }
}

export function check(status: number, action: string, detail?: string | null): void {
  if (status !== 0) throw new KafkaError(protocolErrorsCodesById[status] ?? `error ${status}`, action, detail);
}

export function means(status: number, ...refusals: string[]): boolean {
  return refusals.includes(protocolErrorsCodesById[status]!);
}

/** Sorts what a connection threw into outages and refusals, by its first cause. It keeps no cause, as one may hold a login. */
export function connectionError(error: unknown, address: string): TailraceError {
  if (error instanceof TailraceError) return error;
  if (error instanceof ProtocolError) return new KafkaError(error.apiId as string, `let us in at ${address}`);
  const cause: unknown = error instanceof AggregateError ? error.errors[0] : (error as Error).cause;
  if (cause) return connectionError(cause, address);
  const message = `Kafka at ${address}: ${messageOf(error).trim()}`;
  if (error instanceof AuthenticationError) return new TailraceError('setup', message, { remedy: LOGIN });
  if (isTlsFault((error as NodeJS.ErrnoException).code)) return new TailraceError('setup', message, { remedy: TLS });
  // A broker that is stopping and one that speaks no TLS both just hang up.
  return new TailraceError('unavailable', message, { remedy: message.includes('TLS') ? TLS : undefined });
}

/** Refusals that only say that the cluster has not settled yet, as just after a topic was made or a commit. */
const UNSETTLED = [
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
