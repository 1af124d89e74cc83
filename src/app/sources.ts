import { unescape } from 'node:querystring';
import type { FlowContext } from '../change/context.ts';
import type { Source } from '../change/source.ts';
import type { Options as KafkaOptions } from '../sources/kafka/options.ts';
import type { Options } from '../sources/postgres/options.ts';
import { sourceKind } from './source-kind.ts';

export interface SourceModule {
  readonly createSource: (options: Options & KafkaOptions, context: FlowContext) => Source;
  readonly setupSql: (options: Options, context: FlowContext) => Promise<string>;
}

/** Drivers are loaded only when used, to keep start-up quick. */
export async function loadSource(url: string): Promise<SourceModule> {
  const kind = sourceKind(url);
  if (kind === 'postgres') return import('../sources/postgres/index.ts');
  return kind === 'mysql' ? import('../sources/mysql/index.ts') : import('../sources/kafka/index.ts');
}

/** Where a table that is named without a schema is looked for. */
export function defaultSchemaOf(url: string): string {
  return sourceKind(url) === 'postgres' ? 'public' : unescape(new URL(url).pathname.slice(1)) || '*';
}
