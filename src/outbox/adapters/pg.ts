import { swallowedError } from '../sql/error-code.ts';
import { textFor, type Adapter } from './adapter.ts';

interface Queryable {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[]; command: string }>;
}

interface PoolClient extends Queryable {
  release(destroy?: boolean): void;
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

/** The second `connect` is here because TypeScript infers from the last overloads, in step. */
interface Pool<Client> extends Queryable {
  connect(): Promise<Client>;
  connect(callback: never): void;
}

/** For `pg`. A transaction is a client on which BEGIN has run. */
export function fromPg<Client extends PoolClient>(pool: Pool<Client>): Adapter<Client> {
  return {
    dialect: 'postgresql',
    checksCommit: true,
    run: async (statement, tx) =>
      (await (tx ?? pool).query(textFor('postgresql', statement), [...statement.values])).rows,
    isTransaction: (tx) => typeof tx.query === 'function' && !('totalCount' in tx),
    async transaction(work) {
      const client = await pool.connect();
      let lost = false;
      const lose = (): void => void (lost = true);
      // Without a listener, a connection that dies between two queries ends the process.
      client.on('error', lose);
      try {
        await client.query('BEGIN');
        const result = await work(client);
        if ((await client.query('COMMIT')).command === 'COMMIT') return result;
        throw swallowedError();
      } catch (error) {
        await client.query('ROLLBACK').catch(lose);
        throw error;
      } finally {
        if (!lost) client.off('error', lose);
        client.release(lost);
      }
    },
  };
}
