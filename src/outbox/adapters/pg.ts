import { swallowedError } from '../sql/error-code.ts';
import { frequent, raw, type Statement } from '../sql/statement.ts';
import { textFor, type Adapter } from './adapter.ts';
import { inOneTrip, type Answer, type PgClient } from './pg-round-trip.ts';

const BEGIN = frequent(raw('BEGIN'));
const COMMIT = frequent(raw('COMMIT'));
const ROLLBACK = raw('ROLLBACK');
/** A client is passed from one transaction to the next for this long, and then the pool or a pooler gets its turn. */
const HAND_OVER_MS = 100;

interface PoolClient extends PgClient {
  release(destroy?: boolean): void;
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

/** The second `connect` is here because TypeScript infers from the last overloads, in step. */
interface Pool<Client> extends PgClient {
  readonly waitingCount?: number;
  listenerCount?(event: 'acquire' | 'release'): number;
  connect(): Promise<Client>;
  connect(callback: never): void;
}

interface Loan<Client> {
  readonly client: Client;
  readonly since: number;
  /** Marks the connection as lost. */
  readonly lose: () => void;
  release(): void;
}

/** A client whose transaction has yet to commit. Whoever takes it sends that COMMIT with their own first statements. */
interface Offer<Client> {
  readonly loan: Loan<Client>;
  readonly settle: (commit: Answer | Promise<Answer>) => void;
}

/** A transaction that the adapter has opened. */
interface Progress {
  /** While its work takes its first steps: what goes with BEGIN. */
  opening?: { readonly statements: Statement[]; readonly answers: Promise<Answer[]> } | undefined;
  /** An adapter that wraps this one and drops `startNext` may have more to do after the work's last statement. */
  readonly mayCommit: boolean;
  committed?: boolean;
}

/** For `pg`. A transaction is a client on which BEGIN has run. */
export function fromPg<Client extends PoolClient>(pool: Pool<Client>): Adapter<Client> {
  const open = new Map<Client, Progress>();
  /** Holds one only while `startNext` runs. */
  const offers: Offer<Client>[] = [];

  /** Gives the answer to COMMIT if the next transaction has taken the client, and with it the duty to send that. */
  const handOver = (loan: Loan<Client>, startNext: () => void): Promise<Answer> | undefined => {
    if (!maySkip(pool) || performance.now() - loan.since > HAND_OVER_MS) return undefined;
    const committed = new Promise<Answer>((settle) => offers.push({ loan, settle }));
    startNext();
    return offers.pop() ? undefined : committed;
  };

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
      if (tx && progress?.mayCommit && isLast) {
        // In a transaction that has failed, the statement fails too, so this COMMIT cannot turn into a rollback.
        const [answer] = await inOneTrip(tx, [statement, COMMIT]);
        progress.committed = true;
        return answer!.rows;
      }
      if (tx && statement.frequent) return (await inOneTrip(tx, [statement]))[0]!.rows;
      return (await (tx ?? pool).query(textFor('postgresql', statement), statement.values as unknown[])).rows;
    },
    isTransaction: (tx) => typeof tx.query === 'function' && !('totalCount' in tx),
    async transaction(work, runsFirst, startNext) {
      const offer = runsFirst ? offers.pop() : undefined;
      const loan = offer?.loan ?? (await borrow(pool));
      const { client } = loan;
      const progress: Progress = { mayCommit: startNext !== undefined };
      let handedOver: Promise<Answer> | undefined;
      open.set(client, progress);
      try {
        if (runsFirst) {
          const statements = [BEGIN];
          const answers = Promise.resolve().then(() => {
            progress.opening = undefined;
            return offer ? afterCommit(offer, statements) : inOneTrip(client, statements);
          });
          answers.catch(() => {});
          progress.opening = { statements, answers };
        } else await client.query('BEGIN');
        const result = await work(client);
        if (progress.committed) return result;
        handedOver = startNext && handOver(loan, startNext);
        if ((await (handedOver ?? client.query('COMMIT'))).command === 'COMMIT') return result;
        throw swallowedError();
      } catch (error) {
        if (!handedOver) await client.query('ROLLBACK').catch(loan.lose);
        throw error;
      } finally {
        if (!handedOver) {
          open.delete(client);
          loan.release();
        }
      }
    },
  };
}

/** Whether a client may pass the pool by. A wrapper or a listener may be there to reset the session between loans. */
function maySkip(pool: Pool<unknown>): boolean {
  return pool.waitingCount === 0 && pool.listenerCount?.('acquire') === 0 && pool.listenerCount('release') === 0;
}

/** Commits the last transaction and begins ours. Each hears only of its own failure. */
async function afterCommit({ loan, settle }: Offer<PgClient>, statements: readonly Statement[]): Promise<Answer[]> {
  const answers: Answer[] = [];
  try {
    await inOneTrip(loan.client, [COMMIT, ...statements], answers);
  } catch (error) {
    settle(answers[0] ?? Promise.reject(error));
    if (answers[0]) throw error;
    // If the client only gave up waiting, the server may have run ours after all.
    return (await inOneTrip(loan.client, [ROLLBACK, ...statements])).slice(1);
  }
  settle(answers[0]!);
  return answers.slice(1);
}

/**
 * An error that nobody listens for ends the process, and the pool stops listening as it lends a client. The server's
 * last words can be in the very packet that made the client ready, so a promise would hand it over too late.
 */
function borrow<Client extends PoolClient>(pool: Pool<Client>): Promise<Loan<Client>> {
  return new Promise((resolve, reject) => {
    const take = (client: Client): void => {
      let lost = false;
      const lose = (): void => void (lost = true);
      const release = (): void => {
        if (!lost) client.off('error', lose);
        client.release(lost);
      };
      client.on('error', lose);
      resolve({ client, since: performance.now(), lose, release });
    };
    const callback = (error: Error | undefined, client: Client): void => (error ? reject(error) : take(client));
    // A wrapper around a pool may know only promises, or pass the callback on and promise nothing.
    const promised = pool.connect(callback as never) as Promise<Client | undefined> | undefined;
    promised?.then((client) => client && take(client), reject);
  });
}
