import { swallowedError } from '../sql/error-code.ts';
import { frequent, raw, type Statement } from '../sql/statement.ts';
import { textFor, type Adapter } from './adapter.ts';
import { inOneTrip, type Answer, type PgClient } from './pg-round-trip.ts';

const BEGIN = frequent(raw('BEGIN'));
const COMMIT = frequent(raw('COMMIT'));

interface PoolClient extends PgClient {
  release(destroy?: boolean): void;
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

/** The second `connect` is here because TypeScript infers from the last overloads, in step. */
interface Pool<Client> extends PgClient {
  connect(): Promise<Client>;
  connect(callback: never): void;
}

/** A transaction that the adapter has opened. */
interface Progress {
  /** While its work takes its first steps: what goes with BEGIN. */
  opening?: { readonly statements: Statement[]; readonly answers: Promise<Answer[]> } | undefined;
  committed?: boolean;
}

/** For `pg`. A transaction is a client on which BEGIN has run. */
export function fromPg<Client extends PoolClient>(pool: Pool<Client>): Adapter<Client> {
  const open = new Map<Client, Progress>();
  return {
    dialect: 'postgresql',
    checksCommit: true,
    pipelines: true,
    async run(statement, tx, isLast) {
      const progress = tx && open.get(tx);
      if (progress?.opening) {
        const at = progress.opening.statements.push(statement) - 1;
        return (await progress.opening.answers)[at]!.rows;
      }
      if (progress && isLast) {
        // In a transaction that has failed, the statement fails too, so this COMMIT cannot turn into a rollback.
        const [answer] = await inOneTrip(tx, [statement, COMMIT]);
        progress.committed = true;
        return answer!.rows;
      }
      if (tx && statement.frequent) return (await inOneTrip(tx, [statement]))[0]!.rows;
      return (await (tx ?? pool).query(textFor('postgresql', statement), statement.values as unknown[])).rows;
    },
    isTransaction: (tx) => typeof tx.query === 'function' && !('totalCount' in tx),
    async transaction(work, runsFirst) {
      let lost = false;
      const lose = (): void => void (lost = true);
      const client = await borrow(pool, lose);
      const progress: Progress = {};
      open.set(client, progress);
      try {
        if (runsFirst) {
          const statements = [BEGIN];
          const answers = Promise.resolve().then(() => {
            progress.opening = undefined;
            return inOneTrip(client, statements);
          });
          answers.catch(() => {});
          progress.opening = { statements, answers };
        } else await client.query('BEGIN');
        const result = await work(client);
        if (progress.committed || (await client.query('COMMIT')).command === 'COMMIT') return result;
        throw swallowedError();
      } catch (error) {
        await client.query('ROLLBACK').catch(lose);
        throw error;
      } finally {
        open.delete(client);
        if (!lost) client.off('error', lose);
        client.release(lost);
      }
    },
  };
}

/**
 * An error that nobody listens for ends the process, and the pool stops listening as it lends a client. The server's
 * last words can be in the very packet that made the client ready, so a promise would hand it over too late.
 */
function borrow<Client extends PoolClient>(pool: Pool<Client>, onError: () => void): Promise<Client> {
  return new Promise((resolve, reject) => {
    const take = (client: Client): void => {
      client.on('error', onError);
      resolve(client);
    };
    const callback = (error: Error | undefined, client: Client): void => (error ? reject(error) : take(client));
    // A wrapper around a pool may know only promises.
    (pool.connect(callback as never) as Promise<Client> | undefined)?.then(take, reject);
  });
}
