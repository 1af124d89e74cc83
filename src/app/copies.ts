import { qualifiedName } from '../change/table.ts';
import type { Flow } from '../pipeline/flow.ts';

export interface RunningCopy {
  readonly sink: string;
  readonly table: string;
  readonly rows: number;
  /** From 0 to 1. */
  readonly progress: number;
  /** How many more tables wait for a copy. */
  readonly waiting: number;
}

/** The copy that each of these flows is making in this process. */
export function runningCopies(flows: readonly Flow[]): RunningCopy[] {
  return flows.flatMap(({ options, session }) => {
    const [current, ...rest] = [...(session?.busy ?? [])].filter((tracked) => tracked.copy);
    if (!current) return [];
    const { rows, progress } = current.copy!;
    return [{ sink: options.name, table: qualifiedName(current.table), rows, progress, waiting: rest.length }];
  });
}
