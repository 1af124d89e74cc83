import type { Change } from '../../change/change.ts';
import { Row } from '../../change/row.ts';
import type { ColumnType, Table } from '../../change/table.ts';

/** Stands in for the values of a column that PostgreSQL cannot store, in a way that can be undone. */
interface StandIn {
  /** A quick check, for both ways, that rules out nearly every cell. */
  readonly mayApply: (bytes: Buffer, start: number, end: number) => boolean;
  readonly store: (text: string) => string;
  readonly restore: (text: string) => string;
}

const [ZERO, MINUS] = Buffer.from('0-');
/** The first two bytes, in UTF-8, of both ␀ and ␛. */
const [PICTURE_1, PICTURE_2] = Buffer.from('␀');

const NUL: StandIn = {
  mayApply(bytes, start, end) {
    for (let at = start; at < end; at++) {
      if (bytes[at] === 0 || (bytes[at] === PICTURE_1 && bytes[at + 1] === PICTURE_2)) return true;
    }
    return false;
  },
  store: (text) => text.replaceAll(/[␀␛]/g, '␛$&').replaceAll('\0', '␀'),
  restore: (text) => text.replaceAll(/␛(.)|␀/g, (_, escaped?: string) => escaped ?? '\0'),
};

/** MySQL has no infinity of its own, and its zero date also sorts first. */
function zeroDate(zero: string): StandIn {
  return {
    mayApply: (bytes, start) => bytes[start] === ZERO || bytes[start] === MINUS,
    store: (text) => (text === zero ? '-infinity' : text),
    restore: (text) => (text === '-infinity' ? zero : text),
  };
}

const STAND_INS: Partial<Record<ColumnType['kind'], StandIn>> = {
  text: NUL,
  enum: NUL,
  date: zeroDate('0000-00-00'),
  timestamp: zeroDate('0000-00-00 00:00:00'),
  timestamptz: zeroDate('0000-00-00 00:00:00+00'),
};

export interface ValueMapping {
  readonly store: (row: Row) => Row;
  readonly restore: (row: Row) => Row;
}

/** Absent where every value can be stored as it is. */
export function valueMapping(table: Table): ValueMapping | undefined {
  if (table.dialect === 'postgresql') return undefined;
  const standIns = table.columns.map(({ type }) => STAND_INS[type.kind]);
  const mapper =
    (way: 'store' | 'restore') =>
    (row: Row): Row => {
      if (!standIns.some((standIn, at) => standIn?.mayApply(row.bytes, row.start(at), row.end(at)))) return row;
      return Row.of(
        standIns.map((standIn, at) => (standIn && row.start(at) >= 0 ? standIn[way](row.text(at)!) : row.slice(at))),
      );
    };
  return { store: mapper('store'), restore: mapper('restore') };
}

/** The columns with a date that MySQL allows and no calendar has, such as 2024-00-15. Only text can hold those. */
export function impossibleDates({ table, after }: Change): number[] {
  if (table.dialect === 'postgresql' || !after) return [];
  return [...table.columns.keys()].filter(
    (at) =>
      /^(date|timestamp)/.test(table.columns[at]!.type.kind) && after.start(at) >= 0 && isImpossible(after.text(at)!),
  );
}

function isImpossible(text: string): boolean {
  if (/^0000-00-00( 00:00:00(\+00)?)?$/.test(text)) return false;
  const day = text.slice(0, 10);
  const time = Date.parse(day);
  return day.startsWith('0000') || Number.isNaN(time) || !new Date(time).toISOString().startsWith(day);
}
