import { rowsOf, textFor, type Adapter } from './adapter.ts';

interface Queryable {
  query(text: string, values?: never): Promise<unknown>;
  /** Only the callback API has this. */
  promise?(): Queryable;
}

interface PoolConnection extends Queryable {
  release(): void;
  destroy(): void;
}

interface Pool<Connection> extends Queryable {
  getConnection(): Promise<Connection>;
}

/** For a pool of `mysql2/promise`. A transaction is a connection, of either API, on which one has begun. */
export function fromMysql2<Connection extends PoolConnection>(pool: Pool<Connection>): Adapter<Connection> {
  return {
    dialect: 'mysql',
    async run(statement, tx) {
      const target = tx?.promise?.() ?? tx ?? pool;
      return rowsOf('mysql', await target.query(textFor('mysql', statement), statement.values as never));
    },
    isTransaction: (tx) => typeof tx.query === 'function' && !('getConnection' in tx),
    async transaction(work) {
      const connection = await pool.getConnection();
      try {
        await connection.query('BEGIN');
        const result = await work(connection);
        await connection.query('COMMIT');
        return result;
      } catch (error) {
        await connection.query('ROLLBACK').catch(() => connection.destroy());
        throw error;
      } finally {
        connection.release();
      }
    },
  };
}
