import { uniqueName } from '../../test/support/unique-name.ts';
import { arrivalRate } from '../shared/arrival-rate.ts';
import { meterTurn } from '../shared/cpu-split.ts';
import { checkTopic } from '../shared/orders-topic.ts';
import type { Shape } from '../shared/orders.ts';
import { type Engine, type Job, type Rig, topicOf } from './rig.ts';

export interface Workload extends Shape {
  title: string;
  rows: number;
  /** The rows in each transaction of a backlog. Without it, the rows are there before the engine: a first copy. */
  perTransaction?: number;
  /** The target, as a multiple of tuned Debezium's rate. */
  times: number;
}

interface Turn {
  engine: Engine;
  job: Job;
  measured: boolean;
}

/** Loads the rows once, then has each engine in turn deliver all of them. */
export async function throughput(rig: Rig, scenario: string, workload: Workload) {
  const { bench, source, kafka, engines } = rig;
  const { title, perTransaction } = workload;
  const [rows, copy] = [bench.rows(workload.rows), perTransaction === undefined];
  const db = await source.orders(workload);

  const turn = (engine: Engine, measured: boolean): Turn => ({
    engine,
    measured,
    job: { name: uniqueName(scenario.replaceAll('-', '_')), db, copy },
  });
  const turns = engines.flatMap((engine) => Array.from({ length: engine.warmUps }, () => turn(engine, false)));
  // The engines alternate, so that a slow spell of the machine falls on all of them.
  for (let run = 0; run < bench.runs; run++) {
    turns.push(...engines.filter((engine) => run < engine.runs).map((engine) => turn(engine, true)));
  }
  if (!copy) {
    for (const { engine, job } of turns) await engine.mark(job);
    await db.ceiling?.mark();
  }
  await db.load(rows, perTransaction ?? 100);
  const table = await db.checksum();

  const rate = { name: title, unit: 'rows/s', target: { atLeast: workload.times, of: 'debezium' } };
  const cpu = { name: `${title}: CPU`, unit: 'µs/row', target: { atMost: 0.25, of: 'debezium' } };
  const memory = { name: `${title}: peak memory`, unit: 'MB', target: { atMost: 200 } };
  for (const { engine, job, measured } of turns) {
    const servers = meterTurn({ source, target: kafka });
    const running = await engine.start(job);
    const rowsPerSecond = await arrivalRate(() => kafka.count(topicOf(job)), rows, { alive: () => running.alive() });
    const [usage, split] = [running.usage(), servers()];
    await running.stop();
    if (measured) {
      await checkTopic(kafka, topicOf(job), table, copy);
      bench.record(rate, engine.name, rowsPerSecond);
      bench.record(cpu, engine.name, (usage.cpuSeconds * 1e6) / rows);
      split.record(bench, title, engine.name, rows);
      bench.record(memory, engine.name, usage.peakMegabytes);
    }
    await kafka.deleteTopic(topicOf(job));
  }
  // Once warm, an engine needs one run to learn a new kind of work.
  for (const engine of engines) engine.warmUps = Math.min(engine.warmUps, 1);

  for (
    let run = 0;
    db.ceiling && turns.at(-1)?.measured !== false && bench.engines.includes('ceiling') && run < bench.runs;
    run++
  ) {
    bench.record(rate, 'ceiling', await db.ceiling.rate(rows, copy));
  }
  await db.drop();
}
