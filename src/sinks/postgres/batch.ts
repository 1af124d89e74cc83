import type { Change } from '../../change/change.ts';
import type { Table } from '../../change/table.ts';
import type { ByteWriter } from '../../formats/byte-writer.ts';
import { noteStorage } from './catalog.ts';
import type { Statement } from './exchange.ts';
import type { TableWriter } from './table-writer.ts';

/** The statements that apply a batch, table by table. */
export function batchStatements(
  changes: readonly Change[],
  writerOf: (table: Table) => TableWriter,
  expectNew: boolean,
  out: ByteWriter,
): Statement[] {
  const byTable = new Map<Table, Change[]>();
  const truncated = new Set<string>();
  for (const change of changes) {
    const { op, table } = change;
    if (op === 'truncate') {
      truncated.add(writerOf(table).name);
      byTable.delete(table);
      continue;
    }
    const group = byTable.get(table);
    if (group) group.push(change);
    else byTable.set(table, [change]);
  }
  const writes = [...byTable].flatMap(([table, group]) => writerOf(table).statements(group, expectNew, out));
  if (truncated.size === 0) return writes;
  // Tables that a foreign key joins can only be truncated together.
  const names = [...truncated];
  return [{ sql: `TRUNCATE ${names.join(', ')}` }, ...names.map(noteStorage), ...writes];
}

/** Two parts, of which neither is empty and no run of truncates is in both. Absent if there is no such cut. */
export function halves(changes: readonly Change[]): (readonly Change[])[] | undefined {
  const cuts = [...changes.keys()].filter(
    (at) => at > 0 && !(changes[at - 1]!.op === 'truncate' && changes[at]!.op === 'truncate'),
  );
  const cut = cuts[cuts.length >> 1];
  return cut === undefined ? undefined : [changes.slice(0, cut), changes.slice(cut)];
}
