import type { FlowContext } from '../change/context.ts';
import { TailraceError } from '../change/error.ts';
import type { Source } from '../change/source.ts';
import type { Options as KafkaOptions } from '../sources/kafka/options.ts';
import type { Options } from '../sources/postgres/options.ts';

export interface SourceModule {
  readonly createSource: (options: Options & KafkaOptions, context: FlowContext) => Source;
  readonly setupSql: (options: Options, context: FlowContext) => Promise<string>;
}

/** Drivers are loaded only when used, to keep start-up quick. */
export async function loadSource(url: string): Promise<SourceModule> {
  if (url.startsWith('postgres')) return import('../sources/postgres/index.ts');
  if (/^(mysql|mariadb):/.test(url)) return import('../sources/mysql/index.ts');
  if (url.startsWith('kafka:')) return import('../sources/kafka/index.ts');
  throw new TailraceError('config', `There is no source for ${new URL(url).protocol}`);
}

/** Where a table that is named without a schema is looked for. */
export function defaultSchemaOf(url: string): string {
  const { protocol, pathname } = new URL(url);
  if (protocol.startsWith('postgres')) return 'public';
  return decodeURIComponent(pathname.slice(1)) || '*';
}
