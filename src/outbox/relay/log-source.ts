import type { FlowContext } from '../../change/context.ts';
import { TailraceError } from '../../change/error.ts';
import type { Logger } from '../../change/logger.ts';
import { select } from '../../change/selection.ts';
import type { Source } from '../../change/source.ts';
import { digest } from '../message.ts';

/** Named after the table alone, so that the command and the library, whatever their configs, share one slot. */
export function logContext(url: string, { schema, name }: { schema: string; name: string }, log: Logger): FlowContext {
  const database = decodeURIComponent(new URL(url).pathname.slice(1));
  const tag = Buffer.from(digest(`${database}.${schema}.${name}`), 'base64url').toString('hex', 0, 4);
  return {
    name: database.toLowerCase().replaceAll(/\W/g, '_').slice(0, 24) || 'default',
    sinkName: `outbox_${tag}`,
    selection: {
      ...select(schema),
      includes: (table) => table.schema === schema && table.name === name,
    },
    log,
  };
}

export async function openLogSource(
  url: string | undefined,
  table: { schema: string; name: string },
  log: Logger,
): Promise<Source> {
  if (url === undefined || !URL.canParse(url)) {
    throw new TailraceError(
      'config',
      'The log relay needs "url": the database, reached directly and not through a pooler.',
    );
  }
  const { createSource } = url.startsWith('postgres')
    ? await import('../../sources/postgres/index.ts')
    : await import('../../sources/mysql/index.ts');
  return createSource({ url, insertsOnly: true }, logContext(url, table, log));
}
