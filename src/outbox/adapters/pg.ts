import { swallowedError } from '../sql/error-code.ts';
import { textFor, type Adapter } from './adapter.ts';

interface Queryable {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[]; command: string }>;
}

interface PoolClient extends Queryable {
  escapeLiteral(text: string): string;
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
  /** Their BEGIN goes with their first statement, which spares a round trip. */
  const unbegun = new Set<Client>();
  return {
    dialect: 'postgresql',
    checksCommit: true,
    async run(statement, tx) {
      if (tx && unbegun.delete(tx)) {
        // Only a query with no parameters may hold two statements.
        const literal = (value: string | null): string => (value === null ? 'NULL' : tx.escapeLiteral(value));
        const results = await tx.query(
          `BEGIN; ${statement.text((position) => literal(statement.values[position - 1]!))}`,
        );
        return (results as unknown as { rows: unknown[] }[])[1]!.rows;
      }
      return (await (tx ?? pool).query(textFor('postgresql', statement), statement.values as unknown[])).rows;
    },
    isTransaction: (tx) => typeof tx.query === 'function' && !('totalCount' in tx),
    async transaction(work, runsFirst) {
      const client = await pool.connect();
      let lost = false;
      const lose = (): void => void (lost = true);
      // Without a listener, a connection that dies between two queries ends the process.
      client.on('error', lose);
      try {
        if (runsFirst) unbegun.add(client);
        else await client.query('BEGIN');
        const result = await work(client);
        if ((await client.query('COMMIT')).command === 'COMMIT') return result;
        throw swallowedError();
      } catch (error) {
        await client.query('ROLLBACK').catch(lose);
        throw error;
      } finally {
        unbegun.delete(client);
        if (!lost) client.off('error', lose);
        client.release(lost);
      }
    },
  };
}
