import { meterTurn } from '../shared/cpu-split.ts';
import { loadOrders, ordersSchema } from '../shared/orders.ts';
import { runToEnd } from './run-to-end.ts';
import { assertEqual, replicaConfig, type Rig } from './rig.ts';

/** Times both commands from start to exit. */
export async function copyAndVerify({ bench, source: sourceServer, target: targetServer }: Rig) {
  const rows = bench.rows(1_000_000);
  const source = await sourceServer.database(ordersSchema());
  await loadOrders(source, rows, 1000);
  for (let run = 0; run < bench.runs; run++) {
    const target = await targetServer.database();
    const config = replicaConfig(source, target);
    const measure = async (name: string, args: string[]) => {
      const endTurn = meterTurn({ source: sourceServer, target: targetServer });
      const usage = await runToEnd(bench, config, args);
      bench.record({ name, unit: 'rows/s' }, 'tailrace', rows / usage.seconds);
      endTurn(usage).record(bench, name, 'tailrace', rows);
      bench.record(
        { name: `${name}: peak memory`, unit: 'MB', target: { atMost: 200 } },
        'tailrace',
        usage.peakMegabytes,
      );
      return usage;
    };
    const copy = await measure('First copy', ['run', '--once']);
    const verify = await measure('Verify', ['verify']);
    await assertEqual(source, target);
    const share = { name: `Verify: time, as a share of the copy's`, unit: '%', target: { atMost: 100 } };
    bench.record(share, 'tailrace', (100 * verify.seconds) / copy.seconds);
    await target.drop();
  }
}
