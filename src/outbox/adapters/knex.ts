import { rowsOf, textFor, type Adapter } from './adapter.ts';

interface Queryable {
  raw(text: string, values: never): PromiseLike<unknown>;
}

interface Transaction extends Queryable {
  readonly isTransaction?: boolean;
  isCompleted(): boolean;
}

interface Knex<Tx> extends Queryable {
  readonly client: { readonly dialect: string };
  transaction<Result>(work: (tx: Tx) => Promise<Result>): Promise<Result>;
}

/** For Knex. A transaction is what `knex.transaction` gives. */
export function fromKnex<Tx extends Transaction>(knex: Knex<Tx>): Adapter<Tx> {
  const dialect = /mysql|maria/.test(knex.client.dialect) ? 'mysql' : 'postgresql';
  return {
    dialect,
    // Knex takes MySQL's marks on every database.
    run: async (statement, tx) =>
      rowsOf(dialect, await (tx ?? knex).raw(textFor('mysql', statement), statement.values as never)),
    isTransaction: (tx) => tx.isTransaction === true && !tx.isCompleted(),
    transaction: (work) => knex.transaction(work),
  };
}
