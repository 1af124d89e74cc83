import { arrivalRate } from '../shared/arrival-rate.ts';
import { loadOrders, OrdersChecksum, ordersSchema, type Shape } from '../shared/orders.ts';
import { copyRate, markCeiling, walsenderRate } from './ceiling.ts';
import { type Engine, type Job, topicOf } from './engines.ts';
import { checkTopic, dropDatabase, jobName, type Rig } from './rig.ts';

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
export async function throughput(rig: Rig, scenario: string, workload: Workload, { measure = true } = {}) {
  const { bench, postgres, kafka, engines } = rig;
  const { title, perTransaction } = workload;
  const [rows, copy] = [bench.rows(workload.rows), perTransaction === undefined];
  const db = await postgres.database(ordersSchema(workload));

  const turn = (engine: Engine, measured: boolean): Turn => ({
    engine,
    measured,
    job: { name: jobName(scenario), db, copy },
  });
  const turns = engines.flatMap((engine) => Array.from({ length: engine.warmUps }, () => turn(engine, false)));
  // The engines alternate, so that a slow spell of the machine falls on all of them.
  for (let run = 0; measure && run < bench.runs; run++) {
    turns.push(...engines.filter((engine) => run < engine.runs).map((engine) => turn(engine, true)));
  }
  if (!copy) {
    for (const { engine, job } of turns) await engine.mark(job);
    await markCeiling(db);
  }
  await loadOrders(db, rows, perTransaction ?? 100, workload);
  const table = await OrdersChecksum.of(db, workload);

  const rate = { name: title, unit: 'rows/s', target: { atLeast: workload.times, of: 'debezium' } };
  const cpu = { name: `${title}: CPU`, unit: 'µs/row', target: { atMost: 0.25, of: 'debezium' } };
  const memory = { name: `${title}: peak memory`, unit: 'MB', target: { atMost: 200 } };
  for (const { engine, job, measured } of turns) {
    const running = await engine.start(job);
    const rowsPerSecond = await arrivalRate(() => kafka.count(topicOf(job)), rows, { alive: () => running.alive() });
    const usage = running.usage();
    await running.stop();
    if (measured) {
      await checkTopic(kafka, job, table, workload);
      bench.record(rate, engine.name, rowsPerSecond);
      bench.record(cpu, engine.name, (usage.cpuSeconds * 1e6) / rows);
      bench.record(memory, engine.name, usage.peakMegabytes);
    }
    await kafka.deleteTopic(topicOf(job));
  }
  // Once warm, an engine needs one run to learn a new kind of work.
  for (const engine of engines) engine.warmUps = Math.min(engine.warmUps, 1);

  for (let run = 0; measure && bench.engines.includes('ceiling') && run < bench.runs; run++) {
    bench.record(rate, 'ceiling', await (copy ? copyRate : walsenderRate)(db, rows));
  }
  await dropDatabase(db);
}
