import pg from 'pg';
import { TailraceError } from '../change/error.ts';

const ROUNDS = 3;

/**
 * Throws if `client` has no session of its own. Whatever it SET would then stay on a connection that the application
 * gets next. A proxy that makes up its own process ids, but keeps sessions apart, passes.
 */
export async function refuseSharedSessions(client: pg.Client, config: pg.ClientConfig): Promise<void> {
  const own = await backendOf(client);
  if (own === (client as pg.Client & { processID: number }).processID) return;

  const other = new pg.Client(config).on('error', () => {});
  try {
    await other.connect();
    for (let round = 0; round < ROUNDS; round++) {
      if ((await backendOf(other)) !== own && (await backendOf(client)) === own) continue;
      throw new TailraceError(
        'setup',
        `${client.host}:${client.port} is a pooler that shares sessions among clients.`,
        {
          remedy:
            "Use the database's direct address: on Supabase the db.… host, on Neon the host without -pooler, " +
            'on Azure port 5432, on RDS the instance in place of the proxy.',
        },
      );
    }
  } finally {
    void other.end();
  }
}

async function backendOf(client: pg.Client): Promise<number> {
  return (await client.query<{ pid: number }>('SELECT pg_catalog.pg_backend_pid() AS pid')).rows[0]!.pid;
}
