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
    async run(statement, tx) {
      try {
        // Knex takes MySQL's marks on every database.
        return rowsOf(dialect, await (tx ?? knex).raw(textFor('mysql', statement), statement.values as never));
      } catch (error) {
        // On MySQL, Knex begins its message with the statement and its values, which would put payloads in logs.
        const failure = error as Error & { sqlMessage?: string };
        if (dialect === 'mysql') failure.message = failure.sqlMessage ?? failure.message.split(' - ').at(-1)!;
        throw failure;
      }
    },
    isTransaction: (tx) => tx.isTransaction === true && !tx.isCompleted(),
    transaction: (work) => knex.transaction(work),
  };
}
