// Every source, sink and format on rows of many shapes. A route is one process, which is frozen while each backlog is
// written, and timed from its thaw until the sink has the last row. So start-up is left out: `start-up` measures that.
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../test/support/eventually.ts';
import { inserts } from './shapes/database.ts';
import { type Backlog, type Route, routes } from './shapes/routes.ts';
import { SHAPES, WARM_UP } from './shapes/rows.ts';
import type { Bench, Suite } from './shared/bench.ts';
import { formatFigure } from './shared/result-table.ts';
import { median } from './shared/statistics.ts';
import { cpuSeconds } from './shared/usage.ts';

const POLL_MS = 10;
/** A reader that is less far behind than this reads as for live changes, and not as for a backlog. */
const AGE_MS = 200;
const STALL_MS = 60_000;
const UNITS = ['thousand rows/s', 'MB/s', 'µs of CPU/row'];
/** These servers take several times as long over a row, so they get this share of the rows. */
const SHARES: Record<string, number> = { search: 0.25, mysql: 0.5, mariadb: 0.5 };

export default {
  scenarios: [
    ...['postgres-kafka', 'mysql', 'mariadb', 'debezium', 'debezium-schemas', 'avro'],
    ...['replica', 'kafka-replica', 'avro-replica', 'stdout', 'own-sink', 'loop', 'cache', 'warehouse', 'search'],
  ],
  engines: Object.keys(SHAPES),
  async run(bench) {
    const shapes = bench.engines.map((name) => SHAPES[name]!());
    const starters = routes(bench, [WARM_UP(), ...shapes]);
    const lines = [['', ...shapes.map(({ name, bytes }) => `${name}, ${formatFigure(bytes)} B`)]];
    lines.push(lines[0]!.map(() => '---'));
    // A broker is slow until its compiler has warmed up.
    if (!bench.quick) await measure(bench, bench.scenarios[0]!, await starters[bench.scenarios[0]!]!());
    for (const name of bench.scenarios) {
      const runs: Map<string, number[]>[] = [];
      while (runs.length < bench.runs) runs.push(await measure(bench, name, await starters[name]!()));
      for (const [shape, values] of runs.flatMap((run) => [...run])) {
        UNITS.forEach((unit, at) => bench.record({ name, unit }, shape, values[at]!));
      }
      const cell = (shape: string) =>
        runs[0]!.get(shape)?.map((_, unit) => formatFigure(median(runs.map((run) => run.get(shape)![unit]!))));
      lines.push([name, ...bench.engines.map((shape) => cell(shape)?.join(' · ') ?? '')]);
    }
    console.log(`\n${UNITS.join(' · ')}\n\n${lines.map((line) => `| ${line.join(' | ')} |`).join('\n')}`);
  },
} satisfies Suite;

/** The figures of each shape, in `UNITS`. */
async function measure(bench: Bench, name: string, route: Route) {
  const backlogs: Backlog[] = [];
  const figures = new Map<string, number[]>();
  for (const shape of route.db.shapes) {
    const each = bench.rows((shape.rows * (SHARES[name] ?? 1)) / shape.tables.length);
    const rows = each * shape.tables.length;
    backlogs.push({ shape, each, total: rows + (backlogs.at(-1)?.total ?? 0) });
    const { seconds, cpu } = await drain(route, backlogs.at(-1)!);
    const rate = rows / seconds;
    if (shape.name in SHAPES) figures.set(shape.name, [rate / 1e3, (rate * shape.bytes) / 1e6, (cpu * 1e6) / rows]);
  }
  await route.check(backlogs);
  await route.running.stop();
  // A slot is released a moment after its reader leaves.
  await eventually(() => route.db.drop());
  return figures;
}

async function drain(route: Route, backlog: Backlog) {
  const { db, running } = route;
  process.kill(running.pid, 'SIGSTOP');
  await db.run(inserts(backlog.shape, backlog.each));
  await Promise.all([route.prepare?.(backlog), sleep(AGE_MS)]);
  const [cpuBefore, start] = [cpuSeconds(running.pid), performance.now()];
  process.kill(running.pid, 'SIGCONT');
  while (!(await route.holds(backlog))) {
    running.alive();
    if (performance.now() - start > STALL_MS) throw new Error(`The ${backlog.shape.name} did not arrive in a minute.`);
    await sleep(POLL_MS);
  }
  return { seconds: (performance.now() - start) / 1000, cpu: cpuSeconds(running.pid) - cpuBefore };
}
