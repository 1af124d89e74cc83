import pg from 'pg';
import { freePort } from '../../src/app/demo/free-port.ts';
import { requireProgram } from '../../src/app/demo/install.ts';
import { ThrowawayServer } from '../../src/app/demo/throwaway-server.ts';

export const pgbouncer = () => requireProgram('pgbouncer', { apt: 'pgbouncer' });

/** A transaction-mode pooler in front of the database at `target`. `url` is the same database through the pooler. */
export async function startPgBouncer(target: string, settings: Record<string, string | number> = {}) {
  const program = await pgbouncer();
  const upstream = new URL(target);
  const port = await freePort();
  const url = Object.assign(new URL(target), { host: `127.0.0.1:${port}` }).href;
  const server = new ThrowawayServer('pgbouncer');
  const lines = Object.entries({
    listen_addr: '127.0.0.1',
    listen_port: port,
    unix_socket_dir: '',
    pool_mode: 'transaction',
    auth_type: 'scram-sha-256',
    auth_file: server.write('users', decodeURIComponent(`"${upstream.username}" "${upstream.password}"\n`)),
    ...settings,
  }).map(([name, value]) => `${name} = ${value}`);
  const databases = `* = host=${upstream.hostname} port=${upstream.port || 5432}`;
  await server.start({
    program,
    args: [server.write('pgbouncer.ini', ['[databases]', databases, '[pgbouncer]', ...lines, ''].join('\n'))],
    async probe() {
      const client = new pg.Client(url);
      await client.connect();
      await client.end();
    },
    // Since 1.23, SIGTERM waits for every client to leave.
    signals: { stop: 'SIGQUIT', kill: 'SIGKILL' },
  });
  return Object.assign(server, { url, port });
}
