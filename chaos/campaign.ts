import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { cleanUpFile } from '../test/support/clean-up.ts';
import { eventually } from '../test/support/eventually.ts';
import type { Finding } from './check/rows.ts';
import type { Fault } from './fault.ts';
import { Random } from './random.ts';
import { Runner } from './runner.ts';
import { SOURCES, TARGETS } from './scenarios.ts';
import { createTables } from './schema.ts';
import { Stage, type Target } from './stage.ts';
import { Workload } from './workload.ts';

export interface Plan {
  readonly scenario: string;
  readonly seed: string;
  readonly faults: number;
  /** No fault is injected after this long. */
  readonly seconds: number;
  /** How long the sinks get to catch up after a round. */
  readonly patience: number;
  /** The build to run. */
  readonly dist: string;
}

/** It counts only rounds that were checked. */
export interface Outcome {
  readonly scenario: string;
  readonly seed: string;
  readonly faults: Record<string, number>;
  readonly counts: Record<'rounds' | 'duringCopy' | 'changes' | 'commits' | 'rollbacks' | 'ddl', number>;
  readonly findings: Finding[];
  /** Where the log is, if anything was found. */
  folder?: string;
}

const FAULTS_PER_ROUND = 20;

/** Runs one scenario in rounds: faults under load, then quiet, then the checks. It ends at the first finding. */
export async function runCampaign(plan: Plan): Promise<Outcome> {
  const stage = new Stage(plan.dist, plan.scenario.endsWith(':outbox'));
  const random = new Random(`${plan.seed}/${plan.scenario}`);
  const deadline = Date.now() + plan.seconds * 1000;
  const counts = { rounds: 0, duringCopy: 0, changes: 0, commits: 0, rollbacks: 0, ddl: 0 };
  const outcome: Outcome = { scenario: plan.scenario, seed: plan.seed, faults: {}, counts, findings: stage.findings };
  try {
    const targets = await setUp(stage, plan.scenario, random);
    const faults = [...stage.source.faults, ...targets.flatMap((target) => target.faults)];
    for (let left = plan.faults; stage.findings.length === 0;) {
      // The first round has the first copy.
      const withCopies = counts.rounds % 2 === 0;
      stage.log(`ROUND ${counts.rounds + 1}`);
      stage.workload.start(withCopies);
      const chosen = faults.filter((fault) => withCopies || !fault.copies);
      const struck = await strike(stage, chosen, Math.min(left, FAULTS_PER_ROUND), deadline, random.fork(`${left}`));
      await stage.workload.stop();
      if (!(await settle(stage, targets, plan.patience))) break;
      counts.changes += await check(stage, targets);

      Object.assign(counts, stage.workload.counts).rounds++;
      counts.duringCopy += struck.filter(({ duringCopy }) => duringCopy).length;
      for (const { name } of struck) outcome.faults[name] = (outcome.faults[name] ?? 0) + 1;
      if ((left -= struck.length) <= 0 || Date.now() > deadline) break;
    }
  } finally {
    stage.ended = true;
    await stage.workload?.stop();
    await cleanUpFile();
  }
  if (stage.findings.length > 0) outcome.folder = stage.folder;
  else rmSync(stage.folder, { recursive: true });
  return outcome;
}

async function setUp(stage: Stage, scenario: string, random: Random): Promise<Target[]> {
  const [source, names] = scenario.split(':') as [string, string];
  const ready = SOURCES[source]!(stage).then(async (started) => {
    stage.source = started;
    stage.workload = new Workload(() => started.url(), random.fork('workload'), stage.relayed);
    await createTables(started.url());
    await stage.workload.seed();
    await stage.journal.restart(started.url());
  });
  const [, ...groups] = await Promise.all([ready, ...names.split(',').map((name) => TARGETS[name]!(stage, ready))]);
  const targets = groups.flat();
  const sinks = Object.assign({}, ...targets.map((target) => target.sinks));
  if (Object.keys(sinks).length > 0) {
    const runner = new Runner(stage, 'main', stage.config(sinks));
    targets.unshift({ faults: runner.faults(stage.source.link), settle: () => runner.settle(), check: async () => [] });
  }
  // The last one makes the topics that another may read.
  for (const runner of stage.runners.toReversed()) await runner.begin();
  return targets;
}

/** Faults overlap, unless they need the same thing. Resolves once all are over. */
async function strike(stage: Stage, faults: Fault[], wanted: number, deadline: number, random: Random) {
  const struck: { name: string; duringCopy: boolean }[] = [];
  const underWay: Promise<unknown>[] = [];
  let undecided = 0;
  let hadSlow = false;
  while (struck.length < wanted && Date.now() < deadline && stage.findings.length === 0) {
    await sleep(random.int(50, 500));
    const fault = random.weighted(faults);
    const own = random.fork(`${underWay.length}`);
    if (struck.length + undecided >= wanted || !stage.isFree(fault.needs) || (fault.slow && hadSlow)) continue;
    hadSlow ||= !!fault.slow;
    undecided++;
    let isReal = false;
    const note = (): void => {
      isReal = true;
      undecided--;
      stage.log(`FAULT ${fault.name}`);
      struck.push({ name: fault.name, duringCopy: stage.runners.some(({ copying }) => copying.size > 0) });
    };
    underWay.push(stage.holding(fault.needs, () => fault.inject(own, note)).then(() => isReal || undecided--));
  }
  await Promise.all(underWay);
  return struck;
}

async function settle(stage: Stage, targets: Target[], patience: number): Promise<boolean> {
  stage.log('QUIET');
  let settled = false;
  // In turn, as one may feed the next.
  void (async () => {
    for (const target of targets) await target.settle?.();
    settled = true;
  })();
  await eventually(() => settled || stage.findings.length > 0, { timeout: patience * 1000 }).catch(() =>
    stage.report({ kind: 'stuck', where: 'a sink', detail: `it has not caught up after ${patience} quiet seconds` }),
  );
  return stage.findings.length === 0;
}

async function check(stage: Stage, targets: Target[]): Promise<number> {
  stage.log('CHECK');
  const truth = await stage.journal.endRound(stage.source.url());
  for (const findings of await Promise.all(targets.map((target) => target.check(truth)))) {
    for (const finding of findings) stage.report(finding);
  }
  stage.gapMade = false;
  for (const runner of stage.runners) runner.endRound();
  return truth.changes;
}
