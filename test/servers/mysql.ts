import { dirname } from 'node:path';
import { createConnection } from 'mysql2/promise';
import { freePort } from '../../src/app/demo/free-port.ts';
import { findPrograms, installProgram, runProgram } from '../../src/app/demo/install.ts';
import { ThrowawayServer } from '../../src/app/demo/throwaway-server.ts';
import { sharedUrl } from './shared.ts';

export interface MysqlOptions {
  /** Server options, laid over ones that suit change capture: `{ binlog_row_metadata: 'MINIMAL' }`. True is a flag. */
  settings?: Record<string, string | number | true>;
  /** Files for the server's folder, which is `..` to a setting: `{ ssl_cert: '../server.crt' }`. */
  files?: Record<string, string>;
}

export async function startMysql({ version, ...options }: MysqlOptions & { version?: string } = {}) {
  const program = await mysqld(version);
  const server = new ThrowawayServer('mysql');
  await server.run(program, ['--no-defaults', `--datadir=${server.folder}/data`, '--initialize-insecure']);
  const settings = { mysqlx: 'OFF', gtid_mode: 'ON', enforce_gtid_consistency: 'ON', ...options.settings };
  return serveMysql(server, program, { ...options, settings });
}

export async function mysqld(version = '8.4') {
  // MariaDB installs a `mysqld` too.
  for (const program of findPrograms('mysqld')) {
    if ((await runProgram(program, ['--version'])).includes(`Ver ${version}.`)) return program;
  }
  return installProgram('mysqld', { conda: `mysql-server=${version}` });
}

/** Starts MySQL or MariaDB on the data in the server's folder. `url` is root's, and names no database. */
export async function serveMysql(server: ThrowawayServer, program: string, options: MysqlOptions) {
  const port = await freePort();
  const url = `mysql://root@127.0.0.1:${port}`;
  for (const [name, content] of Object.entries(options.files ?? {})) server.write(name, content);
  const settings = {
    port,
    bind_address: '127.0.0.1',
    datadir: `${server.folder}/data`,
    socket: `${server.folder}/socket`,
    server_id: 1,
    log_bin: 'binlog',
    binlog_row_metadata: 'FULL',
    character_set_server: 'utf8mb4',
    max_connections: 500,
    innodb_flush_log_at_trx_commit: 2,
    sync_binlog: 0,
    ...options.settings,
  };
  const flags = Object.entries<unknown>(settings).map(([name, value]) =>
    value === true ? `--${name}` : `--${name}=${String(value)}`,
  );
  await server.start({
    program,
    args: ['--no-defaults', ...flags],
    probe: async () => (await createConnection({ user: 'root', socketPath: settings.socket })).end(),
  });
  return Object.assign(server, { url, port, bin: dirname(program) });
}

export const startShared = () => startMysql();

export const sharedMysql = async () => ({ url: await sharedUrl('mysql') });
