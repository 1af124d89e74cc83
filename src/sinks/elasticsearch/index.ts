import type { FlowContext } from '../../change/context.ts';
import type { Sink } from '../../change/sink.ts';
import { Checkpoint } from './checkpoint.ts';
import { SearchClaim } from './claim.ts';
import { Cluster } from './cluster.ts';
import { indexedTables, viewsOf, type Options } from './options.ts';

export function createSink(options: Options, context: FlowContext): Sink {
  const cluster = new Cluster(options);
  return {
    holds: 'rows',
    unsent: 'requeue',
    acceptsKeyless: false,
    needsVisible: false,
    views: {
      feeds: viewsOf(options),
      takes: (table) => indexedTables(options).some((name) => context.selection.names(name, table)),
      names: (name, table) => context.selection.names(name, table),
    },
    store: new Checkpoint(cluster, context),
    async claim(lanes) {
      const claim = new SearchClaim(options, context);
      try {
        await claim.take(lanes);
        return claim;
      } catch (error) {
        await claim.release();
        throw error;
      }
    },
    close: () => cluster.close(),
  };
}
