import { randomBytes } from 'node:crypto';
import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { freePort } from './free-port.ts';
import { findPrograms, installProgram, runProgram } from './install.ts';
import { ThrowawayServer } from './throwaway-server.ts';

/** The major versions that Tailrace supports, newest first. */
const VERSIONS = [18, 17, 16, 15, 14];

export interface PostgresOptions {
  /** The major version. By default, any supported one that is already installed. */
  version?: number;
  /** Server settings, laid over ones that suit change capture. ALTER SYSTEM can still change them. */
  settings?: Record<string, string | number>;
  /** More files for the data folder, such as `server.crt` or `pg_hba.conf`. */
  files?: Record<string, string>;
}

export interface ThrowawayPostgres extends ThrowawayServer {
  /** The superuser's URL, with its password. */
  url: string;
  port: number;
  /** The folder that holds this version's programs. */
  bin: string;
}

export async function startPostgres(options: PostgresOptions = {}): Promise<ThrowawayPostgres> {
  const bin = await postgresPrograms(options.version);
  const port = await freePort();
  const password = randomBytes(12).toString('hex');
  const server = new ThrowawayServer('postgres');
  const settings = {
    port,
    listen_addresses: '127.0.0.1',
    unix_socket_directories: '',
    wal_level: 'logical',
    max_replication_slots: 50,
    max_wal_senders: 50,
    timezone: 'UTC',
    fsync: 'off',
    ...options.settings,
  };
  const lines = Object.entries(settings).map(([name, value]) => `${name} = '${String(value).replaceAll("'", "''")}'`);

  await server.run(join(bin, 'initdb'), [
    '--pgdata=data',
    '--username=postgres',
    '--encoding=UTF8',
    '--locale=C',
    '--no-sync',
    '--auth=scram-sha-256',
    `--pwfile=${server.write('password', password)}`,
  ]);
  for (const [name, content] of Object.entries({ 'postgresql.conf': lines.join('\n'), ...options.files })) {
    server.write(join('data', name), content);
  }
  await server.start({
    program: join(bin, 'postgres'),
    args: ['-D', 'data'],
    probe: () => runProgram(join(bin, 'pg_isready'), ['--host=127.0.0.1', `--port=${port}`, '--username=postgres']),
    // SIGQUIT is a crash to the data, but unlike SIGKILL it ends the backends too and frees their shared memory.
    signals: { stop: 'SIGINT', kill: 'SIGQUIT' },
  });
  return Object.assign(server, { url: `postgres://postgres:${password}@127.0.0.1:${port}/postgres`, port, bin });
}

/** The folder with `postgres`, `initdb`, `pgbench` and the rest, installed if need be. */
export async function postgresPrograms(version?: number): Promise<string> {
  const wanted = version ? [version] : VERSIONS;
  const debianFolders = wanted.map((major) => `/usr/lib/postgresql/${major}/bin`);
  for (const program of findPrograms('postgres', debianFolders)) {
    const major = /\d+/.exec(await runProgram(program, ['--version']))?.[0];
    if (wanted.includes(Number(major))) return dirname(realpathSync(program));
  }
  const packages = { conda: `postgresql=${wanted[0]}`, apt: version ? `postgresql-${version}` : 'postgresql' };
  return dirname(await installProgram('postgres', packages, debianFolders));
}
