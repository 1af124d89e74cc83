import { textFor, type Adapter } from './adapter.ts';

interface Queryable {
  unsafe(text: string, values: never[]): PromiseLike<readonly unknown[]>;
}

interface Sql<Tx> extends Queryable {
  begin(options: string, work: (tx: Tx) => never): Promise<unknown>;
}

/** For postgres.js. A transaction is what `sql.begin` hands to its callback. */
export function fromPostgresJs<Tx extends Queryable>(sql: Sql<Tx>): Adapter<Tx> {
  return {
    dialect: 'postgresql',
    run: async (statement, tx) => [
      ...(await (tx ?? sql).unsafe(textFor('postgresql', statement), [...statement.values] as never[])),
    ],
    isTransaction: (tx) => tx !== (sql as Queryable),
    transaction: <Result>(work: (tx: Tx) => Promise<Result>) => sql.begin('', work as never) as Promise<Result>,
  };
}
