import type { Flow, FlowState } from '../../pipeline/flow.ts';
import type { CheckedConfig } from '../config.ts';
import { DEFAULT_MAX_LAG_SECONDS, summarize, watchOutbox, watchSink, type SinkWatcher, type Status } from './index.ts';
import { LiveTail, type TailEntry } from './live-tail.ts';
import type { OutboxReport } from './outbox-status.ts';
import type { SinkStatus } from './sink-status.ts';

const TICK_MS = 1000;
const HISTORY_LENGTH = 180;
/** Servers are asked this often while somebody watches, and otherwise that often. */
const WATCHED_MS = { sinks: 1900, outbox: 1900 };
const UNWATCHED_MS = { sinks: 4900, outbox: 9900 };
/** How much longer it waits to look again, where it found no outbox. */
const NO_OUTBOX_MS = 60_000;
/** Three heartbeats. */
const STALL_MS = 30_000;

export interface Sample {
  readonly changesPerSecond: number;
  readonly lagSeconds: number | undefined;
}

/** One sink, as the process that runs it or stands by for it sees it. */
export interface FlowReport {
  readonly status: SinkStatus;
  readonly role: FlowState;
  readonly delivered: number;
  /** Changes or heartbeats have reached the sink lately, from whichever process. */
  readonly flowing: boolean;
  /** One a second, the oldest first. */
  readonly history: readonly Sample[];
}

interface Watched {
  readonly flow: Flow;
  readonly watcher: SinkWatcher;
  readonly tail: LiveTail;
  readonly history: Sample[];
  status?: SinkStatus;
  stamp?: string;
  delivered: number;
  session: unknown;
  movedAt: number;
}

/** Keeps the latest status of a running process's flows, so that no probe, scrape or page waits for a server. */
export class Monitor {
  readonly config: CheckedConfig;
  readonly #watched: readonly Watched[];
  readonly #readOutbox: () => Promise<OutboxReport | undefined>;
  readonly #timer: NodeJS.Timeout;
  readonly #askedAt = { sinks: -Infinity, outbox: -Infinity };
  readonly #firstReading: Promise<unknown>;
  #outbox: OutboxReport | undefined;
  #outboxSent = 0;
  #outboxMovedAt = performance.now();
  #tickedAt = performance.now();
  #watchedAt = -Infinity;

  private constructor(config: CheckedConfig, watched: readonly Watched[], outboxSent: () => number) {
    this.config = config;
    this.outboxSent = outboxSent;
    this.#watched = watched;
    this.#readOutbox = watchOutbox(config, DEFAULT_MAX_LAG_SECONDS);
    this.#firstReading = this.#ask();
    this.#timer = setInterval(() => this.#tick(), TICK_MS);
  }

  /** How many events this process has relayed. */
  readonly outboxSent: () => number;

  static async start(config: CheckedConfig, flows: readonly Flow[], outboxSent: () => number): Promise<Monitor> {
    const watched = flows.map(async (flow): Promise<Watched> => {
      const { name } = flow.options;
      const sink = config.sinks[name]!;
      const masksValues = sink.type === 'kafka' && !!sink.debezium?.masks.length;
      const watcher = await watchSink(config, name, DEFAULT_MAX_LAG_SECONDS);
      const tail = new LiveTail(flow, !masksValues);
      return { flow, watcher, tail, history: [], delivered: 0, session: undefined, movedAt: performance.now() };
    });
    return new Monitor(config, await Promise.all(watched), outboxSent);
  }

  /** Each sink is run by this process or by one that it stands by for, and the config's outbox has a relay. */
  isReady(): boolean {
    const outboxIsReady = !this.config.outbox || !!this.#outbox?.relays;
    return outboxIsReady && this.#watched.every(({ flow }) => flow.state === 'running' || flow.state === 'standby');
  }

  isHealthy(): boolean {
    const outboxFlows = !this.config.outbox || performance.now() - this.#outboxMovedAt < STALL_MS;
    return outboxFlows && this.#watched.every(isFlowing);
  }

  async report(): Promise<Status & { readonly flows: readonly FlowReport[] }> {
    await this.#firstReading;
    const flows = this.#watched.map((watched): FlowReport => {
      const { flow, status, history } = watched;
      return { status: status!, role: flow.state, delivered: flow.delivered, flowing: isFlowing(watched), history };
    });
    return {
      ...summarize(
        flows.map(({ status }) => status),
        this.#outbox,
      ),
      flows,
    };
  }

  /** Also tells the monitor that somebody watches. */
  tail(sink: string | undefined): readonly TailEntry[] {
    this.#watchedAt = performance.now();
    const watched = this.#watched.find(({ flow }) => flow.options.name === sink) ?? this.#watched[0];
    return watched?.tail.read() ?? [];
  }

  stop(): void {
    clearInterval(this.#timer);
    for (const { watcher } of this.#watched) watcher.close();
  }

  #tick(): void {
    const now = performance.now();
    for (const watched of this.#watched) {
      const { flow, history, status } = watched;
      const taken = flow.delivered - watched.delivered;
      // A flow that fails and starts over also delivers, but always the same changes.
      if (taken > 0 && flow.session && flow.session === watched.session) watched.movedAt = now;
      [watched.delivered, watched.session] = [flow.delivered, flow.session];
      history.push({
        changesPerSecond: Math.round((taken * 1000) / (now - this.#tickedAt)),
        lagSeconds: status?.lagSeconds,
      });
      if (history.length > HISTORY_LENGTH) history.shift();
    }
    this.#tickedAt = now;
    void this.#ask();
  }

  #ask(): Promise<unknown> {
    const now = performance.now();
    const intervals = now - this.#watchedAt < UNWATCHED_MS.sinks ? WATCHED_MS : UNWATCHED_MS;
    const isDue = (part: 'sinks' | 'outbox'): boolean => {
      if (now - this.#askedAt[part] < intervals[part]) return false;
      this.#askedAt[part] = now;
      return true;
    };
    const sinks = isDue('sinks') ? this.#watched.map(askAboutSink) : [];
    return Promise.all([...sinks, ...(isDue('outbox') ? [this.#askAboutOutbox()] : [])]);
  }

  async #askAboutOutbox(): Promise<void> {
    const before = this.#outbox;
    const outbox = (this.#outbox = await this.#readOutbox());
    if (!outbox) this.#askedAt.outbox += NO_OUTBOX_MS;
    if (outbox?.pending === undefined) return;
    const { pending, oldestAgeMs = 0 } = outbox;
    const hasMoved = this.outboxSent() > this.#outboxSent || pending < (before?.pending ?? 0);
    if (hasMoved || oldestAgeMs < STALL_MS / 3) this.#outboxMovedAt = performance.now();
    this.#outboxSent = this.outboxSent();
  }
}

async function askAboutSink(watched: Watched): Promise<void> {
  const { status, stamp } = await watched.watcher.read(watched.flow);
  watched.status = status;
  if (stamp === undefined) return;
  if (stamp !== watched.stamp) watched.movedAt = performance.now();
  watched.stamp = stamp;
}

function isFlowing({ flow, status, movedAt }: Watched): boolean {
  return flow.state !== 'stopped' && !status?.halt && performance.now() - movedAt < STALL_MS;
}
