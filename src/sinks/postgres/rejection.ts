import type { Change } from '../../change/change.ts';
import { messageOf, TailraceError } from '../../change/error.ts';
import { describeKey, keyOf } from '../../change/key.ts';
import type { Row } from '../../change/row.ts';
import { qualifiedName } from '../../change/table.ts';
import { sqlState } from '../../clients/postgres.ts';
import type { Statement } from './exchange.ts';

/** A key twice in one statement, bad data, constraints, triggers, and values too large for a page or an index. */
const ROW_FAULTS = /^(21|22|23|27|09|P0|54|0A000)/;

/** Whether the rows themselves may be to blame. */
export function isRowFault(error: unknown): boolean {
  return ROW_FAULTS.test(sqlState(error) ?? '');
}

function keyText({ table, before, after }: Change): string {
  const row = after ?? before;
  return row ? describeKey(table, keyOf(table, row)) : 'all rows';
}

export function rejection(change: Change, cause: unknown): TailraceError {
  const what = `the ${change.op} of ${qualifiedName(change.table)} (${keyText(change)})`;
  return new TailraceError('rejected', `The replica rejected ${what}: ${messageOf(cause)}`, {
    cause,
    remedy: 'Change the replica so that it takes the row, or set "on_reject: park" to set such rows aside.',
  });
}

/** For what fails outside any one write, as a deferred constraint does. Only the server's detail knows the key. */
export function commitRejection(cause: unknown): TailraceError {
  const { detail = '' } = cause as { detail?: string };
  return new TailraceError('rejected', `The replica rejected a transaction: ${messageOf(cause)}. ${detail}`.trim(), {
    cause,
    remedy: 'Drop or change that constraint in the replica.',
  });
}

export function park(flow: string, change: Change, cause: unknown): Statement {
  const { table, op, before, after } = change;
  const json = (row: Row | undefined): string =>
    row ? JSON.stringify(Object.fromEntries(table.columns.map(({ name }, at) => [name, row.text(at)]))) : '';
  const key = keyText(change).replaceAll('\0', '␀');
  return {
    sql: `INSERT INTO tailrace.parked_changes (flow, source_table, operation, key, reason, before, after)
          VALUES ($1, $2, $3, $4, $5, nullif($6, '')::json, nullif($7, '')::json)`,
    values: [flow, qualifiedName(table), op, key, messageOf(cause), json(before), json(after)],
  };
}
