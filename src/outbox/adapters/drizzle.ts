import type { DialectName } from '../sql/dialect.ts';
import { rowsOf, type Adapter } from './adapter.ts';

interface Queryable {
  execute(query: never): PromiseLike<unknown>;
}

interface Database<Tx> extends Queryable {
  transaction<Result>(work: (tx: Tx) => Promise<Result>): Promise<Result>;
}

/** For Drizzle, with its `sql` tag. A transaction is what `db.transaction` hands to its callback. */
export function fromDrizzle<Tx extends Queryable>(
  db: Database<Tx>,
  sql: (strings: TemplateStringsArray, ...values: unknown[]) => unknown,
  dialect: DialectName = 'postgresql',
): Adapter<Tx> {
  return {
    dialect,
    async run({ parts, values }, tx) {
      const query = sql(parts as TemplateStringsArray, ...values);
      // Drizzle's own message lists the values, which would put payloads in logs.
      try {
        return rowsOf(dialect, await (tx ?? db).execute(query as never));
      } catch (error) {
        throw (error as Error).cause ?? error;
      }
    },
    isTransaction: (tx) => 'rollback' in tx,
    transaction: (work) => db.transaction(work),
  };
}
