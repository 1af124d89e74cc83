import type { FlowContext } from '../change/context.ts';
import type { SinkPatterns } from '../change/selection.ts';
import type { Sink } from '../change/sink.ts';
import * as elasticsearch from '../sinks/elasticsearch/options.ts';
import * as redis from '../sinks/redis/options.ts';
import type { SinkConfig } from './config.ts';

/** Drivers are loaded only when used, to keep start-up quick. */
export async function createSink(config: SinkConfig, context: FlowContext): Promise<Sink> {
  switch (config.type) {
    case 'kafka':
      return (await import('../sinks/kafka/index.ts')).createSink(config, context);
    case 'postgres':
      return (await import('../sinks/postgres/index.ts')).createSink(config, context);
    case 'elasticsearch':
      return (await import('../sinks/elasticsearch/index.ts')).createSink(config, context);
    case 'redis':
      return (await import('../sinks/redis/index.ts')).createSink(config, context);
    case 'clickhouse':
      return (await import('../sinks/clickhouse/index.ts')).createSink(config, context);
    case 'custom':
      return (await import('../sinks/custom/index.ts')).createSink(config, context);
  }
}

/** What a sink narrows the source's selection to, by its patterns or by its own settings. */
export function patternsOf(config: SinkConfig): SinkPatterns {
  if (config.type === 'redis') return { ...config, tables: redis.tablesOf(config) };
  if (config.type !== 'elasticsearch') return config;
  const views = elasticsearch.viewsOf(config).map(({ view }) => view);
  return { ...config, tables: elasticsearch.tablesOf(config), views };
}

export function canBeReadBack(config: SinkConfig): boolean {
  return config.type === 'kafka' ? !config.debezium : config.type !== 'redis' && config.type !== 'custom';
}
