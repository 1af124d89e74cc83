import type { Pool, PoolClient } from 'pg';
import type { Connection } from '../../clients/mysql.ts';
import type { Adapter } from './adapter.ts';
import { fromMysql2 } from './mysql2.ts';
import { fromPg } from './pg.ts';

/** A server that has gone silent is given up on after this long. */
const QUERY_TIMEOUT_MS = 120_000;

/** For the command, which has no application's data layer to use. It connects when first used. */
export interface OwnPool {
  readonly adapter: Adapter<unknown>;
  close(): Promise<void>;
}

export async function openPool(url: string): Promise<OwnPool> {
  return url.startsWith('postgres') ? postgresPool(url) : mysqlPool(url);
}

/** It changes no session's settings, since a pooler would lend them to others. */
async function postgresPool(url: string): Promise<OwnPool> {
  const [{ default: pg }, { connectionConfig, postgresError, withoutTls }] = await Promise.all([
    import('pg'),
    import('../../clients/postgres.ts'),
  ]);
  const open = (at: string): Pool =>
    new pg.Pool({ ...connectionConfig(at), max: 5, query_timeout: QUERY_TIMEOUT_MS })
      .on('error', () => {})
      .on('connect', (client) => client.on('error', () => {}));
  const asked = open(url);
  let plain: Pool | undefined;
  const use = <Result>(work: (pool: Pool) => Promise<Result>): Promise<Result> =>
    work(plain ?? asked).catch((error: unknown) => {
      const other = withoutTls(url, error);
      if (!other) throw error;
      return work((plain ??= open(other)));
    });
  const adapter = fromPg<PoolClient>({
    connect: () => use((pool) => pool.connect()),
    query: (text, values) => use((pool) => pool.query(text, values)),
  });
  return {
    adapter: explaining(adapter, (error) => postgresError(error, url)),
    close: async () => void (await Promise.all([asked.end(), plain?.end()])),
  };
}

async function mysqlPool(url: string): Promise<OwnPool> {
  const { connect, destroy, mysqlError, socketOf } = await import('../../clients/mysql.ts');
  const idle: Connection[] = [];
  const open = async (): Promise<Connection> => {
    const connection = await connect(url);
    // The times in a user's table are in the server's zone.
    await connection.query('SET time_zone = DEFAULT');
    return connection;
  };
  const getConnection = async (): Promise<{
    query(sql: string, values?: unknown[]): Promise<unknown>;
    release(): void;
    destroy(): void;
  }> => {
    while (idle.length > 0 && socketOf(idle.at(-1)!).destroyed) idle.pop();
    const connection = idle.pop() ?? (await open());
    return {
      async query(sql, values) {
        const timer = setTimeout(() => destroy(connection), QUERY_TIMEOUT_MS);
        return connection.query(sql, values).finally(() => clearTimeout(timer));
      },
      release: () => void idle.push(connection),
      destroy: () => destroy(connection),
    };
  };
  const query = async (sql: string, values?: unknown[]): Promise<unknown> => {
    const connection = await getConnection();
    return connection.query(sql, values).finally(() => connection.release());
  };
  return {
    adapter: explaining(fromMysql2({ getConnection, query }), (error) => mysqlError(error, url)),
    close: () => Promise.resolve(idle.splice(0).forEach(destroy)),
  };
}

function explaining<Tx>(adapter: Adapter<Tx>, explain: (error: unknown) => Error): Adapter<Tx> {
  const rethrow = (error: unknown): Promise<never> => Promise.reject(explain(error));
  return {
    ...adapter,
    run: (...call) => adapter.run(...call).catch(rethrow),
    transaction: (work, runsFirst) => adapter.transaction(work, runsFirst).catch(rethrow),
  };
}
