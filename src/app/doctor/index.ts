import type { FlowContext } from '../../change/context.ts';
import { TailraceError } from '../../change/error.ts';
import { fault, faultOf, ok, warning, type Examination, type Finding } from '../../change/finding.ts';
import { silentLogger, type Logger } from '../../change/logger.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { LANES, readRecords } from '../../pipeline/checkpoint.ts';
import type { CheckedConfig, SinkConfig } from '../config.ts';
import { contextOf } from '../flows.ts';
import { createSink } from '../sinks.ts';
import { examineSink, loadExaminer } from './examiners.ts';
import { examineViews, isOnlyFollowed } from './views.ts';

/** What was found about `source`, `outbox` or a sink. */
export interface Diagnosis {
  readonly subject: string;
  readonly findings: readonly Finding[];
}

/** Checks the source, each sink and the outbox, and changes nothing. */
export async function doctor(config: CheckedConfig): Promise<Diagnosis[]> {
  const diagnoses: Diagnosis[] = [];
  const told = new Set<string>();
  const server = await collect(examineServer(config));
  if (server.findings.length > 0) diagnoses.push({ subject: 'source', findings: server.findings });
  for (const { message } of server.findings) told.add(message);
  const news = async (examination: Examination): Promise<Finding[]> =>
    (await collect(examination)).findings.filter(({ message }) => !told.has(message));

  // In turn, as each tries out a sender of the source.
  for (const [name, sink] of Object.entries(config.sinks)) {
    const context = contextOf(config, name, sink, silentLogger);
    const tables: Table[] = [];
    const flow = server.failed ? [] : await news(examineFlow(config, sink, context, tables));
    diagnoses.push({
      subject: `sink ${name}`,
      findings: [...flow, ...(await news(examineTarget(sink, context, tables)))],
    });
  }
  if (config.outbox) {
    const { examineOutbox } = await import('./outbox.ts');
    diagnoses.push({
      subject: 'outbox',
      findings: await news(examineOutbox(config.outbox, config.outbox.url ?? config.source.url)),
    });
  } else if (Object.keys(config.sinks).length === 0 && !server.failed) {
    const source = await loadExaminer(config.source.url);
    const flow = await news(
      source.examineFlow(config.source, contextOf(config, 'any', undefined, silentLogger), {
        unsent: 'keep',
        needsVisible: false,
      }),
    );
    diagnoses.push({ subject: 'sinks', findings: [...flow, warning('The config has no sinks yet.')] });
  }
  return diagnoses;
}

/** A run meets the faults by itself, but would pass over the source's risks in silence. */
export async function logRisks(config: CheckedConfig, log: Logger): Promise<void> {
  for (const { level, message, remedy } of (await collect(examineServer(config))).findings) {
    if (level === 'warning') log.warn({}, remedy ? `${message}\n${remedy}` : message);
  }
}

/** Each server whose log is read. A poll relay reads none, and may go through a pooler. */
async function* examineServer(config: CheckedConfig): Examination {
  const { source, sinks, outbox } = config;
  const readers = new Map<string, FlowContext[]>();
  const contexts = Object.entries(sinks).map(([name, sink]) => contextOf(config, name, sink, silentLogger));
  if (contexts.length > 0 || !outbox) readers.set(source.url, contexts);
  if (outbox?.relay === 'log') {
    const url = outbox.url ?? source.url;
    const { outboxContext } = await import('./outbox.ts');
    readers.set(url, [...(readers.get(url) ?? []), await outboxContext(outbox, url)]);
  }
  for (const [url, ours] of readers) yield* (await loadExaminer(url)).examineServer({ ...source, url }, ours);
}

/** Also adds the flow's tables to `tables`. */
async function* examineFlow(
  config: CheckedConfig,
  options: SinkConfig,
  context: FlowContext,
  tables: Table[],
): Examination {
  const source = await loadExaminer(config.source.url);
  const sink = await createSink(options, context);
  await sink.close();
  const candidates = await source.listTables(config.source, context);
  for (const { table, faults } of candidates) {
    if (isOnlyFollowed(table, sink.views)) continue;
    if (table.key.length > 0 || (sink.acceptsKeyless && faults.length === 0)) tables.push(table);
    else if (faults.length === 0)
      yield fault(
        `Table ${qualifiedName(table)} has no key, which this sink needs.`,
        'Give it a primary key, or leave it out.',
      );
  }
  yield* source.examineFlow(config.source, context, sink);
  if (sink.views?.feeds.length) yield* examineViews(config.source, context, sink.views.feeds);
}

async function* examineTarget(options: SinkConfig, context: FlowContext, tables: readonly Table[]): Examination {
  let isSound = true;
  for await (const finding of examineSink(options, context, tables)) {
    isSound &&= finding.level !== 'fault';
    yield finding;
  }
  if (!isSound) return;
  const sink = await createSink(options, context);
  const lanes = await readRecords(sink.store, LANES).finally(() => sink.close());
  yield ok(lanes.size > 0 ? 'Its checkpoint can be read.' : 'It has no checkpoint yet, so it will start afresh.');
}

async function collect(examination: Examination): Promise<{ findings: Finding[]; failed: boolean }> {
  const findings = new Map<string, Finding>();
  try {
    for await (const finding of examination) findings.set(finding.message, finding);
    return { findings: [...findings.values()], failed: false };
  } catch (error) {
    if (!(error instanceof TailraceError)) throw error;
    return { findings: [...findings.values(), faultOf(error)], failed: true };
  }
}
