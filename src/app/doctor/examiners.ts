import type { BacklogGauge } from '../../change/backlog.ts';
import type { FlowContext } from '../../change/context.ts';
import type { Candidate, Examination } from '../../change/finding.ts';
import type { Sink } from '../../change/sink.ts';
import type { Table } from '../../change/table.ts';
import type { Options } from '../../sources/postgres/options.ts';
import type { SinkConfig } from '../config.ts';
import { sourceKind } from '../source-kind.ts';

/** The calls of a source that only look. */
export interface SourceExaminer {
  readonly examineServer: (options: Options, contexts: readonly FlowContext[]) => Examination;
  readonly examineFlow: (
    options: Options,
    context: FlowContext,
    sink: Pick<Sink, 'unsent' | 'needsVisible'>,
  ) => Examination;
  readonly listTables: (options: Options, context: FlowContext) => Promise<Candidate[]>;
  readonly createGauge: (options: Options, context: FlowContext) => BacklogGauge;
}

export async function loadExaminer(url: string): Promise<SourceExaminer> {
  const kind = sourceKind(url);
  if (kind === 'postgres') return import('../../sources/postgres/doctor.ts');
  return kind === 'mysql' ? import('../../sources/mysql/doctor.ts') : import('../../sources/kafka/doctor.ts');
}

export async function* examineSink(sink: SinkConfig, context: FlowContext, tables: readonly Table[]): Examination {
  switch (sink.type) {
    case 'kafka':
      return yield* (await import('../../sinks/kafka/doctor.ts')).examine(sink, context, tables);
    case 'postgres':
      return yield* (await import('../../sinks/postgres/doctor.ts')).examine(sink, context, tables);
    case 'elasticsearch':
      return yield* (await import('../../sinks/elasticsearch/doctor.ts')).examine(sink, context, tables);
    case 'redis':
      return yield* (await import('../../sinks/redis/doctor.ts')).examine(sink, context);
    case 'clickhouse':
      return yield* (await import('../../sinks/clickhouse/doctor.ts')).examine(sink);
    case 'custom':
      return;
  }
}
