import type { Backlog, Obstacle } from '../../change/backlog.ts';
import { TRANSIENT_CODES } from '../../change/error.ts';
import type { Positions } from '../../change/source.ts';
import type { Verification } from '../../pipeline/requests.ts';
import { formatBytes } from '../format-bytes.ts';
import { formatSeconds } from '../format-seconds.ts';
import type { Attempt } from './attempt.ts';
import type { CopyStatus, Progress } from './progress.ts';

/** Below this lag, the rate at which the log grows cannot be told. */
const MIN_RATE_SECONDS = 5;
const CAP_ALARM_SECONDS = 3600;
const CAP_ALARM_SHARE = 0.75;
const UNCAPPED_ALARM_BYTES = 10e9;

export interface SinkStatus extends Omit<Backlog, 'blocker' | 'obstacle' | 'lanes'> {
  readonly name: string;
  readonly type: string;
  readonly state: 'streaming' | 'copying' | 'lagging' | 'failing' | 'not running' | 'unknown';
  readonly lagSeconds: number | undefined;
  /** Until log that the sink needs is given up, if the source goes on writing as it has and nothing is freed. */
  readonly secondsToCap: number | undefined;
  readonly openTransactionSeconds: number | undefined;
  /** The checkpoint, as the source words it. */
  readonly positions: Positions | undefined;
  readonly tables: number | undefined;
  readonly copies: readonly CopyStatus[];
  readonly verification: Verification | undefined;
  /** Each needs a person. */
  readonly problems: readonly Obstacle[];
  /** What delays it or keeps log, and may pass by itself. */
  readonly notes: readonly Obstacle[];
}

export interface Evidence {
  readonly name: string;
  readonly type: string;
  readonly progress: Attempt<Progress>;
  readonly backlog: Attempt<Backlog>;
  /** What this very process has met, which a sink that is down cannot record. */
  readonly error: (Obstacle & { readonly code: string }) | undefined;
  readonly maxLagSeconds: number;
  /** Behind Kafka there is no database to copy from. */
  readonly canCopy: boolean;
}

export function judgeSink(evidence: Evidence): SinkStatus {
  const { name, type, maxLagSeconds } = evidence;
  const progress = evidence.progress.value;
  const { blocker, obstacle, lanes, ...backlog } = evidence.backlog.value ?? { owned: false };
  const lags = [...(progress?.lags ?? [])].flatMap(([lane, lag]) => (lanes?.includes(lane) === false ? [] : [lag]));
  const lagSeconds = lags.length > 0 ? Math.max(0, ...lags) : undefined;
  const error = evidence.error ?? progress?.error;
  const isLate = (lagSeconds ?? 0) > maxLagSeconds;
  const isAbandoned = evidence.backlog.value?.owned === false;
  const secondsToCap = timeToCap(backlog, lagSeconds, blocker?.seconds);
  const retention = retentionProblem(backlog, secondsToCap, name);

  const problems = [evidence.backlog.failure, evidence.progress.failure, backlog.halt];
  const notes: (Obstacle | undefined)[] = [];
  if (isAbandoned) problems.push(nobodyRuns(backlog, !!error || !progress, name));
  if (isLate && backlog.owned) {
    const remedy = error || obstacle ? undefined : 'Run "tailrace doctor". If the lag is falling, it is catching up.';
    problems.push({ message: `It is ${formatSeconds(lagSeconds!)} behind.`, remedy });
  }
  if (error) {
    const mayPass = TRANSIENT_CODES.some((code) => code === error.code) && !isLate && !isAbandoned;
    (mayPass ? notes : problems).push({ message: error.message, remedy: error.remedy });
  }
  (isLate ? problems : notes).push(obstacle);
  problems.push(retention, ...(progress ? contentProblems(progress, evidence) : []));
  (retention ? problems : notes).push(blocker && { message: blocker.message, remedy: blocker.remedy });

  const copies = progress?.copies ?? [];
  const atWork = isLate ? 'lagging' : copies.length > 0 ? 'copying' : 'streaming';
  return {
    name,
    type,
    state:
      error || backlog.halt || !progress ? 'failing' : isAbandoned ? 'not running' : backlog.owned ? atWork : 'unknown',
    ...backlog,
    lagSeconds,
    secondsToCap,
    openTransactionSeconds: blocker?.seconds,
    positions: progress?.positions,
    tables: progress?.tables,
    copies,
    verification: progress?.verification,
    problems: distinct(problems),
    notes: distinct(notes),
  };
}

function timeToCap(backlog: Backlog, lagSeconds = 0, openSeconds = 0): number | undefined {
  const { headroomBytes, lagBytes = 0, retainedBytes = 0, retentionSeconds } = backlog;
  if (retentionSeconds !== undefined) return Math.max(0, retentionSeconds - lagSeconds);
  const [bytes, seconds] = lagSeconds >= openSeconds ? [lagBytes, lagSeconds] : [retainedBytes, openSeconds];
  if (headroomBytes === undefined || seconds < MIN_RATE_SECONDS || bytes === 0) return undefined;
  return Math.round(headroomBytes / (bytes / seconds));
}

function nobodyRuns({ retainedBytes }: Backlog, hasCause: boolean, name: string): Obstacle {
  const keeps = retainedBytes === undefined ? '' : ` The source keeps ${formatBytes(retainedBytes)} of WAL for it.`;
  return {
    message: `Nobody is running it.${keeps}`,
    remedy: hasCause ? undefined : `Start "tailrace run". If it is no longer wanted, run "tailrace teardown ${name}".`,
  };
}

function retentionProblem(backlog: Backlog, secondsToCap: number | undefined, name: string): Obstacle | undefined {
  const { lost, retainedBytes = 0, headroomBytes, retentionSeconds = Infinity } = backlog;
  if (lost) {
    return {
      message: 'The source has given up log that this sink never got.',
      remedy: `A sink of rows is copied again at the next run. For a sink of events, run "tailrace backfill ${name}".`,
    };
  }
  if (headroomBytes === undefined && retainedBytes > UNCAPPED_ALARM_BYTES) {
    return {
      message: `The source keeps ${formatBytes(retainedBytes)} of WAL for it, and has no cap.`,
      remedy: 'Check the free space on its disk, and set max_slot_wal_keep_size.',
    };
  }
  const isFull = headroomBytes !== undefined && retainedBytes >= CAP_ALARM_SHARE * (retainedBytes + headroomBytes);
  const isSoon = secondsToCap !== undefined && secondsToCap < Math.min(CAP_ALARM_SECONDS, retentionSeconds / 2);
  if (!isFull && !isSoon) return undefined;
  const when = isSoon ? `in about ${formatSeconds(secondsToCap)}` : `after ${formatBytes(headroomBytes!)} more`;
  const setting = headroomBytes === undefined ? "the log's retention" : 'max_slot_wal_keep_size';
  return { message: `The source will give up this sink's log ${when}.`, remedy: `To gain time, raise ${setting}.` };
}

function* contentProblems({ stale, verification }: Progress, { name, canCopy }: Evidence): Generator<Obstacle> {
  for (const { table, reason } of stale) {
    const remedy = canCopy
      ? `Run "tailrace backfill ${name} ${table}".`
      : 'Give the sink a new name and an empty target, to fill it from the topics again.';
    yield { message: `${table} needs a new copy: ${reason}.`, remedy };
  }
  if (verification && !verification.equal && !verification.repaired) {
    yield { message: 'The last verification found differences.', remedy: `Run "tailrace verify ${name} --repair".` };
  }
}

function distinct(obstacles: readonly (Obstacle | undefined)[]): Obstacle[] {
  return [...new Map(obstacles.flatMap((obstacle) => (obstacle ? [[obstacle.message, obstacle]] : []))).values()];
}
