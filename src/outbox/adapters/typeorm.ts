import { textFor, type Adapter } from './adapter.ts';

interface EntityManager {
  readonly queryRunner?: { readonly isTransactionActive: boolean } | undefined;
  query(text: string, values: unknown[]): Promise<unknown>;
}

interface DataSource<Tx> {
  readonly options: { readonly type: string };
  readonly manager: Tx;
  transaction(work: never): Promise<unknown>;
}

/** For TypeORM. A transaction is the manager that `dataSource.transaction` gives, or a query runner's. */
export function fromTypeOrm<Tx extends EntityManager>(dataSource: DataSource<Tx>): Adapter<Tx> {
  const dialect = /mysql|maria/.test(dataSource.options.type) ? 'mysql' : 'postgresql';
  return {
    dialect,
    async run(statement, tx) {
      const rows = await (tx ?? dataSource.manager).query(textFor(dialect, statement), [...statement.values]);
      return Array.isArray(rows) ? rows : [];
    },
    isTransaction: (tx) => tx.queryRunner?.isTransactionActive === true,
    transaction: <Result>(work: (tx: Tx) => Promise<Result>) =>
      dataSource.transaction(work as never) as Promise<Result>,
  };
}
