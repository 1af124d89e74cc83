// The scenarios in which the engine has caught up.
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../../test/support/eventually.ts';
import { uniqueName } from '../../test/support/unique-name.ts';
import { arrivalRate } from '../shared/arrival-rate.ts';
import { Latencies, preciseTime } from '../shared/latency.ts';
import { checkTopic, payloadOf } from '../shared/orders-topic.ts';
import { meter } from '../shared/usage.ts';
import { type Engine, type Job, type Rig, type Running, topicOf } from './rig.ts';

const COMMITS_PER_SECOND = 1000;
const WINDOW_SECONDS = 10;
const HALF = { atMost: 0.5, of: 'debezium' };

/** From the insert, by the database's clock, to a consumer that has fetched its record. */
export async function latency(rig: Rig, engine: Engine) {
  const { bench, kafka } = rig;
  await whileStreaming(rig, engine, { name: uniqueName('latency'), goal: 'latency' }, async (job, running) => {
    const latencies = new Latencies();
    const done = new AbortController();
    let [written, arrived] = [1, 0];
    const following = kafka.follow(topicOf(job), done.signal, (value, arrivedAt) => {
      latencies.add(preciseTime(payloadOf(value).after.created_at), arrivedAt);
      arrived++;
    });
    const window = async () => {
      const usage = meter(running.pid);
      const seconds = bench.seconds(WINDOW_SECONDS);
      const commits = await job.db.writeAtRate(COMMITS_PER_SECOND, seconds);
      const { percentOfCore } = usage();
      if (!bench.quick && commits < 0.95 * COMMITS_PER_SECOND * seconds) throw new Error('The writer fell behind.');
      written += commits;
      await Promise.race([following, eventually(() => arrived >= written)]);
      return { ...latencies.take(), percentOfCore };
    };

    try {
      await window(); // warms up every engine alike, and the broker and consumer too
      for (let run = 0; run < engine.runs; run++) {
        const { p50, p99, percentOfCore } = await window();
        bench.record({ name: 'Commit to consumer at 1,000/s: p50', unit: 'ms', target: HALF }, engine.name, p50);
        bench.record({ name: 'Commit to consumer at 1,000/s: p99', unit: 'ms', target: HALF }, engine.name, p99);
        bench.record({ name: 'Commit to consumer at 1,000/s: CPU', unit: '% of a core' }, engine.name, percentOfCore);
      }
    } finally {
      done.abort();
      await following;
    }
  });
}

export async function idle(rig: Rig, engine: Engine) {
  const { bench } = rig;
  await whileStreaming(rig, engine, { name: uniqueName('idle') }, async (_job, running) => {
    await sleep(bench.seconds(3) * 1000);
    for (let run = 0; run < engine.runs; run++) {
      const usage = meter(running.pid);
      await sleep(bench.seconds(WINDOW_SECONDS) * 1000);
      await running.alive();
      bench.record({ name: 'Idle', unit: '% of a core', target: { below: 1 } }, engine.name, usage().percentOfCore);
    }
  });
}

/** Does `work` once a first row has come through the engine, and then checks the topic. */
async function whileStreaming(
  { source, kafka }: Rig,
  engine: Engine,
  plan: Pick<Job, 'name' | 'goal'>,
  work: (job: Job, running: Running) => Promise<void>,
) {
  const db = await source.orders();
  const job = { ...plan, db, copy: false };
  await engine.mark(job);
  const running = await engine.start(job);
  await db.load(1, 1);
  await arrivalRate(() => kafka.count(topicOf(job)), 1, { alive: () => running.alive() });
  await work(job, running);
  await running.stop();
  await checkTopic(kafka, topicOf(job), await db.checksum());
  await db.drop();
}
