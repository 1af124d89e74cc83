import { idle, latency } from './live.ts';
import type { Rig } from './rig.ts';
import { throughput, type Workload } from './throughput.ts';

/** Runs the scenarios that were asked for: these workloads, `latency` and `idle`. */
export async function runScenarios(rig: Rig, workloads: Record<string, Workload> & { backlog: Workload }) {
  for (const scenario of rig.bench.scenarios) {
    const workload = workloads[scenario];
    if (workload) {
      await throughput(rig, scenario, workload);
      continue;
    }
    const cold = rig.engines.filter((engine) => engine.warmUps > 1).map((engine) => ({ ...engine, runs: 0 }));
    if (cold.length > 0) await throughput({ ...rig, engines: cold }, 'warm-up', workloads.backlog);
    for (const engine of rig.engines) {
      engine.warmUps = Math.min(engine.warmUps, 1);
      await (scenario === 'latency' ? latency : idle)(rig, engine);
    }
  }
}
