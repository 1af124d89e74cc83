import type { DialectName } from '../sql/dialect.ts';
import { textFor, type Adapter } from './adapter.ts';

interface Queryable {
  readonly isTransaction: boolean;
  executeQuery(query: never): Promise<{ rows: unknown[] }>;
}

interface Database<Tx> extends Queryable {
  transaction(): { execute<Result>(work: (tx: Tx) => Promise<Result>): Promise<Result> };
}

/** For Kysely. A transaction is what `db.transaction().execute` hands to its callback, or a controlled one. */
export function fromKysely<Tx extends Queryable>(db: Database<Tx>, dialect: DialectName = 'postgresql'): Adapter<Tx> {
  return {
    dialect,
    async run(statement, tx) {
      const sql = textFor(dialect, statement);
      // What `CompiledQuery.raw` makes.
      const query = { kind: 'RawNode', sqlFragments: [sql], parameters: [] };
      const compiled = { sql, parameters: statement.values, query, queryId: { queryId: 'tailrace' } };
      return (await (tx ?? db).executeQuery(compiled as never)).rows;
    },
    isTransaction(tx) {
      const { isCommitted, isRolledBack } = tx as { isCommitted?: boolean; isRolledBack?: boolean };
      return tx.isTransaction && !isCommitted && !isRolledBack;
    },
    transaction: (work) => db.transaction().execute(work),
  };
}
