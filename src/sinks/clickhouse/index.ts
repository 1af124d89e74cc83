import type { FlowContext } from '../../change/context.ts';
import type { Sink } from '../../change/sink.ts';
import { WarehouseClaim } from './claim.ts';
import { ClickHouse } from './client.ts';
import type { Options } from './options.ts';
import { WarehouseStore } from './store.ts';

export function createSink(options: Options, { name, sinkName, log }: FlowContext): Sink {
  const flow = `${name}/${sinkName}`;
  const client = new ClickHouse(options);
  const store = new WarehouseStore(client, flow);
  return {
    holds: 'rows',
    // A history must have each change, not only the row that came of them.
    unsent: options.history ? 'reread' : 'requeue',
    acceptsKeyless: false,
    needsVisible: false,
    store,
    async claim(lanes) {
      return new WarehouseClaim(options, flow, lanes, await store.raiseEpoch(lanes), log);
    },
    close: () => client.close(),
  };
}
