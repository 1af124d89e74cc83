import { hasCode, TailraceError } from '../../change/error.ts';
import { faultOf } from '../../change/finding.ts';
import { silentLogger } from '../../change/logger.ts';
import type { Flow } from '../../pipeline/flow.ts';
import type { CheckedConfig } from '../config.ts';
import { loadExaminer } from '../doctor/examiners.ts';
import { contextOf } from '../flows.ts';
import { createSink } from '../sinks.ts';
import { sourceKind } from '../source-kind.ts';
import { attempting } from './attempt.ts';
import { judgeOutbox, type OutboxReport } from './outbox-status.ts';
import { readProgress } from './progress.ts';
import { judgeSink, type Evidence, type SinkStatus } from './sink-status.ts';

export const DEFAULT_MAX_LAG_SECONDS = 60;

export interface Status {
  /** Nothing needs a person. */
  readonly ok: boolean;
  readonly sinks: readonly SinkStatus[];
  readonly outbox: OutboxReport | undefined;
}

/** Looks at a config's sinks and outbox from outside, over connections of its own. It only reads. */
export async function status(config: CheckedConfig, maxLagSeconds: number = DEFAULT_MAX_LAG_SECONDS): Promise<Status> {
  const watchers = await Promise.all(Object.keys(config.sinks).map((name) => watchSink(config, name, maxLagSeconds)));
  try {
    const sinks = Promise.all(watchers.map(async (watcher) => (await watcher.read()).status));
    const outbox = watchOutbox(config, maxLagSeconds)();
    return summarize(await sinks, await outbox);
  } finally {
    for (const watcher of watchers) watcher.close();
  }
}

export function summarize(sinks: readonly SinkStatus[], outbox: OutboxReport | undefined): Status {
  return { ok: [...sinks, ...(outbox ? [outbox] : [])].every(({ problems }) => problems.length === 0), sinks, outbox };
}

export interface SinkWatcher {
  /** `flow` is this process's own, if it has one. `stamp` changes whenever something has arrived. */
  read(flow?: Flow): Promise<{ status: SinkStatus; stamp: string | undefined }>;
  close(): void;
}

export async function watchSink(config: CheckedConfig, name: string, maxLagSeconds: number): Promise<SinkWatcher> {
  const options = config.sinks[name]!;
  const context = contextOf(config, name, options, silentLogger);
  const sink = await createSink(options, context);
  const gauge = (await loadExaminer(config.source.url)).createGauge(config.source, context);
  const canCopy = sourceKind(config.source.url) !== 'kafka';
  const trySink = attempting('The sink', readProgress);
  const trySource = attempting('The source', gauge.read.bind(gauge));
  return {
    async read(flow) {
      const progress = await trySink(sink.store);
      const backlog = await trySource(progress.value?.positions ?? {});
      const evidence = { name, type: options.type, progress, backlog, error: errorOf(flow), maxLagSeconds, canCopy };
      return { status: judgeSink(evidence), stamp: progress.value?.stamp };
    },
    close() {
      gauge.close();
      // A silent sink may never let go.
      sink.close().catch(() => {});
    },
  };
}

/** An outbox that the config does not name is shown too, if its tables are in the source: the application relays it. */
export function watchOutbox(config: CheckedConfig, maxLagSeconds: number): () => Promise<OutboxReport | undefined> {
  const tryOutbox = attempting('The outbox', async () => {
    const { ConfiguredOutbox } = await import('../outbox.ts');
    return new ConfiguredOutbox(config, silentLogger).status();
  });
  return async () => {
    const attempt = await tryOutbox();
    return attempt.failure && !config.outbox ? undefined : judgeOutbox(attempt, !!config.outbox, maxLagSeconds);
  };
}

function errorOf(flow: Flow | undefined): Evidence['error'] {
  const error = flow?.error;
  if (error === undefined || hasCode(error, 'busy')) return undefined;
  return { ...faultOf(error), code: error instanceof TailraceError ? error.code : 'internal' };
}
