import type { FlowContext } from '../../change/context.ts';
import type { Source } from '../../change/source.ts';
import { lockName } from './lock.ts';
import type { Options } from './options.ts';
import { headOf, reached } from './position.ts';
import { inspect, type Findings } from './preflight.ts';
import { MysqlReader } from './reader.ts';
import { Server } from './server.ts';
import { MysqlViews } from './views.ts';

export { setupSql } from './setup-sql.ts';

export function createSource(options: Options, context: FlowContext): Source {
  const server = new Server(options.url);
  return {
    async lock(signal) {
      const reader = new MysqlReader(options, context, signal);
      try {
        await reader.lock();
        return reader;
      } catch (error) {
        await reader.release();
        throw error;
      }
    },
    isLocked: async () => (await server.value('SELECT IS_FREE_LOCK(?)', [lockName(options, context)])) === '0',
    mark: () => headOf(server),
    reached,
    views: () => new MysqlViews(options.url, context.selection),
    teardown: () => Promise.resolve([]),
    close: async () => server.close(),
  };
}

/** All that would stop a run, and what it would warn of, each with its fix. */
export async function preflight(
  options: Options,
  context: FlowContext,
): Promise<Pick<Findings, 'faults' | 'warnings'>> {
  const server = new Server(options.url);
  try {
    return await inspect(server, options, context);
  } finally {
    server.close();
  }
}
