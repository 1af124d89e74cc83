import type { DialectName } from '../sql/dialect.ts';
import type { Statement } from '../sql/statement.ts';

/** Lets Tailrace use a data layer's transactions, of type `Tx`. */
export interface Adapter<Tx> {
  readonly dialect: DialectName;
  /**
   * Runs one statement in `tx`, or else by itself. Resolves to its rows as objects, if it has any. With `isLast`, the
   * work of `transaction` ends with it, so COMMIT may go along if that was given `startNext`.
   */
  run(statement: Statement, tx?: Tx, isLast?: boolean): Promise<unknown[]>;
  /**
   * Commits if `work` resolves, and rolls back if it throws. With `runsFirst`, `work` begins by awaiting `run`. Just before
   * COMMIT it may call `startNext`, which may start another transaction, and let that one have its connection.
   */
  transaction<Result>(work: (tx: Tx) => Promise<Result>, runsFirst?: boolean, startNext?: () => void): Promise<Result>;
  /** False for what is plainly a pool or a finished transaction. The database has the last word. */
  isTransaction(tx: Tx): boolean;
  /** `transaction` throws if the database answers COMMIT by rolling back. */
  readonly checksCommit?: boolean;
  /** With `runsFirst`, all the statements that `work` runs before it awaits anything share BEGIN's round trip. */
  readonly pipelines?: boolean;
}

/** The statement's text with the marks that the dialect's drivers take. */
export function textFor(dialect: DialectName, statement: Statement): string {
  return statement.text((position) => (dialect === 'mysql' ? '?' : `$${position}`));
}

/** Finds the rows in what a driver gave: pg's `{ rows }`, mysql2's `[rows, fields]`, or the rows themselves. */
export function rowsOf(dialect: DialectName, result: unknown): unknown[] {
  const rows = dialect === 'mysql' ? (result as unknown[])[0] : ((result as { rows?: unknown }).rows ?? result);
  return Array.isArray(rows) ? rows : [];
}
