import { TailraceError } from '../change/error.ts';
import { consoleLogger, type Logger } from '../change/logger.ts';
import { ask, wait } from '../pipeline/commands.ts';
import type { Flow } from '../pipeline/flow.ts';
import type { Verification } from '../pipeline/requests.ts';
import { checkConfig } from './check-config.ts';
import type { CheckedConfig, Config } from './config.ts';
import { closeFlow, contextOf, createFlow } from './flows.ts';
import type { ConfiguredOutbox } from './outbox.ts';
import { canBeReadBack } from './sinks.ts';
import { loadSource } from './sources.ts';
import { supervise, type Job } from './supervise.ts';

export interface Stoppable {
  readonly signal?: AbortSignal | undefined;
}

/** Connections stay open this long after a call, so that `wait` after each write is cheap. */
const LINGER_MS = 250;

/** The flows of one config. It connects when used, and keeps nothing open for long between calls. */
export class Tailrace {
  readonly config: CheckedConfig;
  readonly log: Logger;
  readonly #flows = new Map<string, Promise<Flow>>();
  #outbox: ConfiguredOutbox | undefined;
  #calls = 0;
  #linger: NodeJS.Timeout | undefined;

  constructor(config: Config, { log = consoleLogger }: { log?: Logger | undefined } = {}) {
    this.config = checkConfig(config);
    this.log = log;
  }

  /** Sets up, copies and streams until `signal` aborts or, with `once`, until all that is committed now has arrived. */
  async run({ once = false, signal = never() }: Stoppable & { once?: boolean | undefined } = {}): Promise<void> {
    await this.withFlows(undefined, async (flows) => {
      const jobs = flows.map((flow): Job => ({
        name: flow.options.name,
        run: (stopping) => flow.run(stopping, { once }),
        retainedBytes: async () => flow.options.source.retainedBytes?.(),
      }));
      if (this.config.outbox) jobs.push((await this.outbox()).job(once));
      if (jobs.length === 0)
        throw new TailraceError('config', 'There is nothing to run: the config has no sinks and no outbox.');
      await supervise(jobs, signal, once, this.log);
    });
  }

  /** Resolves once all that is committed now has arrived in the sink, or in all and from the outbox. They must be running. */
  async wait(sink?: string, { signal = never() }: Stoppable = {}): Promise<void> {
    const { outbox, sinks } = this.config;
    const waitForOutbox = async (stopping: AbortSignal): Promise<void> => (await this.outbox()).wait(stopping);
    if (outbox && sink === 'outbox' && !Object.hasOwn(sinks, sink)) return waitForOutbox(signal);
    const waits = [(stopping: AbortSignal): Promise<unknown> => this.#each(sink, stopping, wait)];
    await allOrNone(outbox && sink === undefined ? [...waits, waitForOutbox] : waits, signal);
  }

  /** Compares a sink with the source, value by value, or all sinks that hold rows. The result is by sink. */
  async verify(
    sink?: string,
    { repair = false, signal = never() }: Stoppable & { repair?: boolean | undefined } = {},
  ): Promise<Record<string, Verification>> {
    const results = await this.#each(sink, signal, async (flow, stopping) => {
      const { name } = flow.options;
      if (sink === undefined && !canBeReadBack(this.config.sinks[name]!)) return [];
      const { verification } = await ask(flow, { kind: 'verify', repair }, stopping);
      return [[name, verification!] as const];
    });
    return Object.fromEntries(results.flat());
  }

  /** Copies tables again, by default all, beside the stream. With `rebuild`, a search sink fills new indexes. */
  async backfill(
    sink: string,
    tables: readonly string[] = [],
    { rebuild = false, signal = never() }: Stoppable & { rebuild?: boolean | undefined } = {},
  ): Promise<void> {
    await this.#each(sink, signal, (flow, stopping) => ask(flow, { kind: 'backfill', tables, rebuild }, stopping));
  }

  /** The set-up that this config needs on the source, for a migration. */
  async sql(): Promise<string> {
    const scripts = [await this.#sinksSql(), this.config.outbox && (await (await this.outbox()).sql())];
    return scripts.filter(Boolean).join('\n');
  }

  /** The config's outbox. Without that section, it still reaches the source's dead letters and sagas. */
  async outbox(): Promise<ConfiguredOutbox> {
    const { ConfiguredOutbox } = await import('./outbox.ts');
    return (this.#outbox ??= new ConfiguredOutbox(this.config, this.log));
  }

  async #sinksSql(): Promise<string> {
    if (Object.keys(this.config.sinks).length === 0) return '';
    const { config, log } = this;
    const { setupSql } = await loadSource(config.source.url);
    const sinks = Object.entries(config.sinks);
    const contexts = sinks.map(([name, sink]) => contextOf(config, name, sink, log));
    const shared = config.source.publication !== undefined && contexts[0];
    if (shared) {
      const includes: typeof shared.selection.includes = (table) =>
        contexts.some(({ selection }) => selection.includes(table));
      return setupSql(config.source, { ...shared, selection: { ...shared.selection, includes } });
    }
    const scripts = await Promise.all(contexts.map((context) => setupSql(config.source, context)));
    return [...new Set(scripts.flatMap((script) => script.split(/(?<=;)\n/)))].join('\n');
  }

  /** Removes the slots and publications that were made for these sinks, which may have left the config; by default all. */
  async teardown(sinks?: readonly string[]): Promise<string[]> {
    const { config, log } = this;
    const removed = (sinks?.includes('outbox') ?? config.outbox) ? await (await this.outbox()).teardown() : [];
    for (const name of sinks ?? Object.keys(config.sinks)) {
      const { createSource } = await loadSource(config.source.url);
      const source = createSource(config.source, contextOf(config, name, undefined, log));
      removed.push(...(await source.teardown().finally(() => source.close())));
    }
    return removed;
  }

  /** Lends one sink's flow, or all. Calls that overlap get the same objects. */
  async withFlows<T>(sink: string | undefined, work: (flows: Flow[]) => Promise<T>): Promise<T> {
    const names = sink === undefined ? Object.keys(this.config.sinks) : [sink];
    this.#calls++;
    clearTimeout(this.#linger);
    try {
      return await work(await Promise.all(names.map((name) => this.#flow(name))));
    } finally {
      if (--this.#calls === 0) this.#linger = setTimeout(() => void this.close(), LINGER_MS);
    }
  }

  /** Closes idle connections now, not in a moment. */
  async close(): Promise<void> {
    if (this.#calls > 0) return;
    clearTimeout(this.#linger);
    const flows = [...this.#flows.values()];
    this.#flows.clear();
    await Promise.allSettled(flows.map((flow) => flow.then(closeFlow)));
  }

  #each<T>(
    sink: string | undefined,
    signal: AbortSignal,
    work: (flow: Flow, signal: AbortSignal) => Promise<T>,
  ): Promise<T[]> {
    return this.withFlows(sink, (flows) =>
      allOrNone(
        flows.map((flow) => (stopping) => work(flow, stopping)),
        signal,
      ),
    );
  }

  #flow(name: string): Promise<Flow> {
    const { sinks } = this.config;
    if (!Object.hasOwn(sinks, name)) {
      throw new TailraceError('config', `The config has no sink "${name}". It has: ${Object.keys(sinks).join(', ')}.`);
    }
    if (!this.#flows.has(name)) this.#flows.set(name, createFlow(this.config, name, sinks[name]!, this.log));
    return this.#flows.get(name)!;
  }
}

/** The first failure ends the other calls too. */
async function allOrNone<T>(works: ((signal: AbortSignal) => Promise<T>)[], signal: AbortSignal): Promise<T[]> {
  const failed = new AbortController();
  const stopping = AbortSignal.any([signal, failed.signal]);
  const calls = works.map((work) => work(stopping));
  try {
    return await Promise.all(calls);
  } finally {
    failed.abort();
    await Promise.allSettled(calls);
  }
}

function never(): AbortSignal {
  return new AbortController().signal;
}

export function tailrace(config: Config, options?: { log?: Logger | undefined }): Tailrace {
  return new Tailrace(config, options);
}
