import type { FlowContext } from '../../change/context.ts';
import type { Sink } from '../../change/sink.ts';
import { claimReplica } from './claim.ts';
import type { Options } from './options.ts';
import { ReplicaStore } from './store.ts';

export function createSink(options: Options, context: FlowContext): Sink {
  const flow = `${context.name}/${context.sinkName}`;
  const store = new ReplicaStore(options.url, flow);
  return {
    holds: 'rows',
    unsent: 'keep',
    acceptsKeyless: true,
    needsVisible: false,
    // Each write is a transaction and a few statements to plan, and a long COPY is a fifth quicker for each row.
    batchBytes: 1 << 20,
    store,
    claim: (lanes) => claimReplica({ ...options, ...context, flow }, lanes),
    close: () => store.close(),
  };
}
