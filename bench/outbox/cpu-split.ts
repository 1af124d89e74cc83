import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { availableParallelism } from 'node:os';
import { cpuSeconds } from '../shared/usage.ts';
import type { Rig } from './rig.ts';

/** By pid. A process that ends while it is being read is left out. */
function childrenCpuSeconds(parent: number) {
  const used = new Map<string, number>();
  for (const pid of readdirSync('/proc').filter((name) => /^\d+$/.test(name))) {
    try {
      if (readFileSync(`/proc/${pid}/status`, 'utf8').includes(`\nPPid:\t${parent}\n`)) used.set(pid, cpuSeconds(+pid));
    } catch {}
  }
  return used;
}

/** Runs `work`, which does `count` things, and prints where the cores' time went. With `--profile`, profiles it too. */
export async function withCpuSplit<Result>(rig: Rig, name: string, count: number, work: () => Promise<Result>) {
  const profiler = rig.bench.profile ? new Session() : undefined;
  profiler?.connect();
  await profiler?.post('Profiler.enable');
  await profiler?.post('Profiler.start');
  const backends = childrenCpuSeconds(rig.postgres.pid);
  const [own, began, loop] = [cpuSeconds(process.pid), performance.now(), performance.eventLoopUtilization()];
  const result = await work();

  const all = (availableParallelism() * (performance.now() - began)) / 1000;
  const busy = Math.round(100 * performance.eventLoopUtilization(loop).utilization);
  const node = cpuSeconds(process.pid) - own;
  let postgres = 0;
  for (const [pid, seconds] of childrenCpuSeconds(rig.postgres.pid)) postgres += seconds - (backends.get(pid) ?? 0);
  const each = (seconds: number) => Math.round((seconds * 1e6) / count);
  console.error(
    `    ${name}, µs of CPU each: Node ${each(node)} (its thread ${busy}% busy), PostgreSQL ${each(postgres)}, ` +
      `Kafka or idle ${each(all - node - postgres)}`,
  );
  if (profiler) {
    const { profile } = await profiler.post('Profiler.stop');
    profiler.disconnect();
    mkdirSync('.tailrace/profiles', { recursive: true });
    writeFileSync(`.tailrace/profiles/${name.replaceAll(/\W+/g, '-')}.cpuprofile`, JSON.stringify(profile));
  }
  return result;
}
