import type { FlowContext } from '../../change/context.ts';
import type { Source } from '../../change/source.ts';
import { isLocked, lockName } from './lock.ts';
import type { Options } from './options.ts';
import { markAfter, reached } from './position.ts';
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
    isLocked: () => isLocked(server, lockName(options, context)),
    mark: (saved) => markAfter(server, saved),
    reached,
    views: () => new MysqlViews(options.url, context.selection),
    teardown: () => Promise.resolve([]),
    close: async () => server.close(),
  };
}
