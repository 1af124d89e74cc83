import { requireProgram } from '../../src/app/demo/install.ts';
import { ThrowawayServer } from '../../src/app/demo/throwaway-server.ts';
import { type MysqlOptions, serveMysql } from './mysql.ts';
import { sharedUrl } from './shared.ts';

const PACKAGES = { apt: 'mariadb-server' };

export const mariadbd = () => requireProgram('mariadbd', PACKAGES);

export async function startMariadb(options: MysqlOptions = {}) {
  const program = await mariadbd();
  const server = new ThrowawayServer('mariadb');
  await server.run(await requireProgram('mariadb-install-db', PACKAGES), [
    '--no-defaults',
    `--datadir=${server.folder}/data`,
    '--auth-root-authentication-method=normal',
    '--skip-test-db',
    '--skip-name-resolve',
  ]);
  return serveMysql(server, program, { ...options, settings: { binlog_format: 'ROW', ...options.settings } });
}

export const startShared = () => startMariadb();

export const sharedMariadb = async () => ({ url: await sharedUrl('mariadb') });
