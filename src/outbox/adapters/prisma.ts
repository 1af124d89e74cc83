import type { DialectName } from '../sql/dialect.ts';
import { textFor, type Adapter } from './adapter.ts';

interface Queryable {
  $queryRawUnsafe(text: string, ...values: unknown[]): PromiseLike<unknown>;
}

interface Client<Tx> extends Queryable {
  $transaction<Result>(work: (tx: Tx) => Promise<Result>, options?: never): Promise<Result>;
}

/** For Prisma. A transaction is what `prisma.$transaction` hands to its callback. */
export function fromPrisma<Tx extends Queryable>(prisma: Client<Tx>, dialect: DialectName = 'postgresql'): Adapter<Tx> {
  return {
    dialect,
    run: async (statement, tx) =>
      (await (tx ?? prisma).$queryRawUnsafe(textFor(dialect, statement), ...statement.values)) as unknown[],
    isTransaction: (tx) => (tx as { $connect?: unknown }).$connect === undefined,
    transaction: (work) => prisma.$transaction(work),
  };
}
