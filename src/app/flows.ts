import type { FlowContext } from '../change/context.ts';
import type { Logger } from '../change/logger.ts';
import { select } from '../change/selection.ts';
import { Flow } from '../pipeline/flow.ts';
import type { CheckedConfig, SinkConfig } from './config.ts';
import { createSink, patternsOf } from './sinks.ts';
import { defaultSchemaOf, loadSource } from './sources.ts';

/** With no sink config, it selects all that the source does. */
export function contextOf(
  config: CheckedConfig,
  sinkName: string,
  sink: SinkConfig | undefined,
  log: Logger,
): FlowContext {
  const named =
    (level: keyof Logger): Logger['info'] =>
    (fields, message) =>
      log[level]({ sink: sinkName, ...fields }, message);
  return {
    name: config.name,
    sinkName,
    selection: select(defaultSchemaOf(config.source.url), config.source, sink && patternsOf(sink)),
    log: { info: named('info'), warn: named('warn'), error: named('error') },
  };
}

/** Connects to nothing yet. */
export async function createFlow(config: CheckedConfig, name: string, sink: SinkConfig, log: Logger): Promise<Flow> {
  const context = contextOf(config, name, sink, log);
  const { createSource } = await loadSource(config.source.url);
  const target = await createSink(sink, context);
  return new Flow({
    name,
    source: createSource(
      { ...config.source, messages: config.source.messages && sink.type === 'kafka', sink: target },
      context,
    ),
    sink: target,
    log: context.log,
    copy: sink.copy,
    takesOver: config.source.take_over,
    rowsPerSecond: sink.copy_rate,
    chunkBytes: sink.chunk_bytes,
  });
}

export async function closeFlow({ options }: Flow): Promise<void> {
  await Promise.all([options.source.close(), options.sink.close()]);
}
