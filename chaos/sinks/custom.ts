import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { checkOrder, type Arrival } from '../check/order.ts';
import { asRow, compareRows } from '../check/rows.ts';
import { Runner } from '../runner.ts';
import { COLUMNS } from '../schema.ts';
import type { Row } from '../sql.ts';
import type { Stage, Target } from '../stage.ts';

interface Change {
  op: string;
  before?: Row;
  after?: Row;
  reread?: string[];
}

const ACTOR = fileURLToPath(new URL('../actors/custom-sink.js', import.meta.url));

/** The library, in a process of its own. It is never taken over, as it cannot fence a call that is under way. */
export function custom(stage: Stage): Target {
  const runner = new Runner(stage, 'library', stage.config({ custom: { type: 'custom', tables: ['items'] } }), [
    ACTOR,
    stage.dist,
  ]);
  const file = join(runner.folder, 'changes');
  const latest = new Map<string, Row | undefined>();
  return {
    faults: runner.faults(stage.source.link, { takeover: false, weight: 2 }),
    settle: () => runner.settle(),
    async check({ rows, versions }) {
      const batches = readFileSync(file, 'utf8').split('\n');
      writeFileSync(file, '');
      const arrivals = batches
        .flatMap((line): Change[] => (line.endsWith('}]') ? JSON.parse(line) : []))
        .flatMap(arrivalsOf);
      for (const { id, row } of arrivals) latest.set(id, row);
      // It is told neither of rows that vanished in a gap, nor of a column's new name.
      const steady = (row: Row): Row => Object.fromEntries(COLUMNS.map((column) => [column, row[column] ?? null]));
      const held = rows.items!.flatMap(({ id }) => latest.get(id!) ?? []);
      return [
        ...checkOrder('custom', versions.items, arrivals, { replays: true, excusedUpTo: stage.excusedUpTo('custom') }),
        ...compareRows('custom, folded', rows.items!.map(steady), held.map(steady)),
      ];
    },
  };
}

function arrivalsOf({ op, before, after, reread }: Change): Arrival[] {
  const arrivals: Arrival[] = [];
  if (before && before.id !== after?.id) arrivals.push({ id: String(before.id), row: undefined, isState: false });
  if (!after) return arrivals;
  const unsent = COLUMNS.filter((column) => !(column in after));
  return [...arrivals, { id: String(after.id), row: asRow(after), isState: op === 'read', reread, unsent }];
}
