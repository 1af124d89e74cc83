import { formatFigure, type Measure, type Result, resultTable } from './result-table.ts';

/** The default export of a file in `bench/`. */
export interface Suite {
  scenarios: string[];
  /** The table's columns. Targets apply to the first. */
  engines: string[];
  run(bench: Bench): Promise<void>;
}

export interface BenchOptions {
  only?: string[];
  engine?: string[];
  runs?: number;
  scale?: number;
  quick?: boolean;
  profile?: boolean;
}

/** One run of a suite: what was asked for, what must be cleaned up, and what was measured. */
export class Bench {
  /** The scenarios and engines that were asked for, in the suite's order. */
  readonly scenarios: string[];
  readonly engines: string[];
  readonly runs: number;
  readonly quick: boolean;
  readonly profile: boolean;
  readonly #suite: Suite;
  readonly #scale: number;
  readonly #results = new Map<string, Result>();
  readonly #deferred: (() => unknown)[] = [];

  constructor(suite: Suite, { only, engine, runs, scale, quick = false, profile = false }: BenchOptions) {
    this.#suite = suite;
    this.scenarios = suite.scenarios.filter((name) => only?.includes(name) ?? true);
    this.engines = suite.engines.filter((name) => engine?.includes(name) ?? true);
    this.runs = Math.ceil(runs ?? (quick ? 1 : 3));
    this.#scale = scale ?? (quick ? 0.02 : 1);
    this.quick = quick;
    this.profile = profile;
  }

  /** A full-size row count, scaled as asked, in whole hundreds. */
  rows(full: number) {
    return Math.ceil((full * this.#scale) / 100) * 100;
  }

  /** A full-size duration, cut short for a quick run. */
  seconds(full: number) {
    return this.quick ? Math.min(full, 2) : full;
  }

  /** Runs `action` when the suite ends. The latest runs first. */
  defer(action: () => unknown) {
    this.#deferred.push(action);
  }

  /** Removes a server when the suite ends. */
  async own<Server extends { remove(): Promise<void> }>(starting: Promise<Server>): Promise<Server> {
    const server = await starting;
    this.defer(() => server.remove());
    return server;
  }

  /** Adds one sample. The table shows the median of each measure and engine. */
  record(measure: Measure, engine: string, value: number) {
    const key = `${measure.name} (${measure.unit})`;
    const result = this.#results.get(key) ?? { measure, samples: {} };
    (result.samples[engine] ??= []).push(value);
    this.#results.set(key, result);
    console.error(`  ${engine}: ${measure.name}: ${formatFigure(value)} ${measure.unit}`);
  }

  table() {
    const table = resultTable([...this.#results.values()], this.#suite.engines, { judge: !this.quick });
    return this.quick ? `${table}\n\nA quick run is too short to say how fast anything is.` : table;
  }

  async close() {
    for (const action of this.#deferred.splice(0).reverse()) await action();
  }
}
