import { COLUMNS } from '../schema.ts';
import type { Row } from '../sql.ts';
import type { Version } from './journal.ts';
import { describe, differingColumns, type Finding } from './rows.ts';

/** What a sink got for one key. */
export interface Arrival {
  readonly id: string;
  /** Absent for a delete. */
  readonly row: Row | undefined;
  /** It tells how the key stands, as a copy does, and is no change. */
  readonly isState: boolean;
  /** Columns that it declares were read later, so may be those of a later version. */
  readonly reread?: string[];
  /** Columns that it declares are left out. */
  readonly unsent?: string[];
}

export interface Rules {
  /** Whether the sink may go back to an earlier change, provided that it goes on from there in order. */
  readonly replays: boolean;
  /** Changes up to this `seq` may be missing: they fell into a gap that was reported, or came before the first copy. */
  readonly excusedUpTo: number;
}

const NEVER_WRITTEN: Version[] = [{ seq: 0, row: undefined, silent: true }];

/** Checks that each key's arrivals are its committed versions: all of them, in order, and no others. */
export function checkOrder(
  where: string,
  versions: Map<string, Version[]> | undefined,
  arrivals: Arrival[],
  rules: Rules,
): Finding[] {
  const byKey = new Map<string, Arrival[]>([...(versions?.keys() ?? [])].map((id) => [id, []]));
  for (const arrival of arrivals) if (!byKey.get(arrival.id)?.push(arrival)) byKey.set(arrival.id, [arrival]);
  return [...byKey].flatMap(([id, own]) => {
    const history = versions?.get(id) ?? NEVER_WRITTEN;
    const fault = checkKey(history, own, rules);
    if (!fault) return [];
    const committed = history.map(({ row, silent }) => (silent ? `(${row?.v ?? '-'})` : (row?.v ?? '-')));
    const arrived = own.map(({ row, isState }) => (isState ? `(${row?.v ?? '-'})` : (row?.v ?? '-')));
    const detail = `id ${id}: ${fault.detail}. Committed: ${committed.join(' ')}. Arrived: ${arrived.join(' ')}`;
    return [{ kind: fault.kind, where, detail }];
  });
}

/** Deletes look alike, so it follows every place in the history at which the sink could be. */
function checkKey(history: Version[], arrivals: Arrival[], rules: Rules): Omit<Finding, 'where'> | undefined {
  const nextOwed = (place: number): number => {
    const owed = history.findIndex(({ seq, silent }, at) => at > place && !silent && seq > rules.excusedUpTo);
    return owed < 0 ? Infinity : owed;
  };
  const canMove = (from: number, to: number, { isState }: Arrival): boolean => {
    if (isState) return to >= from && to < nextOwed(from);
    return !history[to]!.silent && (to > from ? to <= nextOwed(from) : rules.replays);
  };

  let places = [0];
  for (const [index, arrival] of arrivals.entries()) {
    const matches = [...history.keys()].filter((at) => fits(arrival, history, at));
    const reached = matches.filter((to) => places.some((from) => canMove(from, to, arrival)));
    if (reached.length > 0) {
      places = reached;
      continue;
    }
    const what = describe(arrival.row);
    if (matches.length === 0) {
      const twin = history.find(({ row }) => row && row.v === arrival.row?.v)?.row;
      const columns = twin ? differingColumns(twin, arrival.row!, COLUMNS) : [];
      return { kind: 'wrong', detail: `${describe(arrival.row, columns)} was never committed` };
    }
    const place = Math.max(...places);
    if (matches.every((at) => at <= place)) {
      const repeats = arrivals.slice(0, index).some(({ row }) => row?.v === arrival.row?.v);
      return { kind: repeats && !arrival.isState ? 'repeated' : 'reordered', detail: `${what} came after a later one` };
    }
    const owed = nextOwed(place);
    const comesLater = history[owed]?.row && arrivals.slice(index).some((later) => fits(later, history, owed));
    return { kind: comesLater ? 'reordered' : 'lost', detail: `${what} came before ${describe(history[owed]?.row)}` };
  }
  const owed = nextOwed(Math.max(...places));
  return owed === Infinity ? undefined : { kind: 'lost', detail: `it ends before ${describe(history[owed]!.row)}` };
}

function fits({ row, reread = [], unsent = [] }: Arrival, history: Version[], at: number): boolean {
  const committed = history[at]!.row;
  if (!row || !committed) return row === committed;
  if (row.v !== committed.v) return false;
  const later = history.slice(at + 1);
  return differingColumns(committed, row, COLUMNS).every(
    (column) =>
      (unsent.includes(column) && later.some((version) => !version.row)) ||
      (reread.includes(column) && later.some((version) => version.row?.[column] === row[column])),
  );
}
