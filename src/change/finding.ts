import { messageOf, TailraceError } from './error.ts';
import type { Table } from './table.ts';

/** One result of `doctor`. A fault stops a run, now or soon. A warning is a risk that somebody should weigh. */
export interface Finding {
  readonly level: 'ok' | 'warning' | 'fault';
  readonly message: string;
  readonly remedy?: string | undefined;
}

/** An examination changes nothing. What it throws counts as its last fault. */
export type Examination = AsyncGenerator<Finding, void>;

/** A table that a flow selects, and why it cannot be captured. */
export interface Candidate {
  readonly table: Table;
  readonly faults: readonly TailraceError[];
}

export const ok = (message: string): Finding => ({ level: 'ok', message });
export const warning = (message: string, remedy?: string): Finding => ({ level: 'warning', message, remedy });
export const fault = (message: string, remedy?: string): Finding => ({ level: 'fault', message, remedy });

export function faultOf(error: unknown): Finding {
  return fault(messageOf(error), error instanceof TailraceError ? error.remedy : undefined);
}

/** The findings or, if there are none, word that all is well. */
export function orElse(findings: readonly Finding[], allIsWell: string): readonly Finding[] {
  return findings.length > 0 ? findings : [ok(allIsWell)];
}
