import { appendFileSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { eventually } from '../test/support/eventually.ts';
import { Journal, type Truth } from './check/journal.ts';
import type { Finding } from './check/rows.ts';
import type { Fault, Link } from './fault.ts';
import type { Runner } from './runner.ts';
import { KEYED_TABLES } from './schema.ts';
import { query } from './sql.ts';
import type { Workload } from './workload.ts';

export interface Source {
  /** The present primary, with no proxy in between. */
  url(): string;
  readonly link: Link;
  readonly schema: string;
  readonly faults: Fault[];
}

/** A sink or a relay, with the servers behind it. */
export interface Target {
  /** For the config's `sinks`, unless it brings a runner of its own. */
  readonly sinks?: Record<string, object>;
  readonly faults: Fault[];
  /** Resolves once all that was committed should have arrived, if `tailrace wait` does not tell. */
  settle?(): Promise<void>;
  /** Called while nothing is written, at the end of each round. */
  check(truth: Truth): Promise<Finding[]>;
}

/** What the parts of one scenario share. */
export class Stage {
  /** Holds the configs and the log. It is kept if anything is found. */
  readonly folder = mkdtempSync(join(tmpdir(), 'tailrace-chaos-'));
  readonly dist: string;
  /** The writers emit events, and change no rows. */
  readonly relayed: boolean;
  readonly journal = new Journal();
  readonly findings: Finding[] = [];
  readonly runners: Runner[] = [];
  source!: Source;
  workload!: Workload;
  /** A fault of this round has taken changes out of the log. Without one, no sink may report a gap. */
  gapMade = false;
  ended = false;
  readonly #held = new Set<unknown>();

  constructor(dist: string, relayed: boolean) {
    this.dist = dist;
    this.relayed = relayed;
  }

  /** Copies are slow and in small chunks, so that faults meet them. */
  config(sinks: Record<string, object>): object {
    const paced = Object.entries(sinks).map(([name, sink]) => [
      name,
      { copy_rate: 5000, chunk_bytes: 65_536, ...sink },
    ]);
    const source = { url: this.source.link.url, tables: [...KEYED_TABLES, 'tallies'] };
    return { name: 'chaos', source, sinks: Object.fromEntries(paced) };
  }

  log(line: string): void {
    if (!this.ended) appendFileSync(join(this.folder, 'log'), `${new Date().toISOString().slice(11, 23)} ${line}\n`);
  }

  report(finding: Finding): void {
    this.log(`FOUND ${finding.kind} in ${finding.where}: ${finding.detail}`);
    if (!this.ended) this.findings.push(finding);
  }

  excusedUpTo(sink: string): number {
    return Math.max(-1, ...this.runners.map((runner) => runner.excusedUpTo.get(sink) ?? -1));
  }

  async lastSeq(): Promise<number> {
    const [row] = await eventually(() => query(this.source.url(), 'select max(seq) as seq from journal'));
    return Number(row!.seq);
  }

  isFree(things: readonly unknown[]): boolean {
    return !things.some((thing) => this.#held.has(thing));
  }

  async holding(things: readonly unknown[], work: () => Promise<unknown>): Promise<void> {
    while (!this.isFree(things)) await eventually(() => this.isFree(things));
    for (const thing of things) this.#held.add(thing);
    await work().finally(() => things.forEach((thing) => this.#held.delete(thing)));
  }
}
