import { describe } from 'vitest';
import { sharedMariadb, startMariadb } from '../servers/mariadb.ts';
import { type MysqlOptions, sharedMysql, startMysql } from '../servers/mysql.ts';
import { eventually, type MysqlDatabase, mysqlDatabase, owned } from '../support/index.ts';

export const FLAVOURS = [
  { title: 'MySQL', isMysql: true, shared: sharedMysql, start: startMysql },
  { title: 'MariaDB', isMysql: false, shared: sharedMariadb, start: startMariadb },
].map(({ title, isMysql, shared, start }) => ({
  title,
  isMysql,
  database: async (schema = '') => mysqlDatabase(schema, await shared()),
  /** For a test that stops or reconfigures it. */
  ownServer: (options?: MysqlOptions) => owned(start(options)),
  resetLog: isMysql ? 'reset binary logs and gtids' : 'reset master',
}));

export type Flavour = (typeof FLAVOURS)[number];

export function onBothServers(tests: (flavour: Flavour) => void) {
  for (const flavour of FLAVOURS) describe(flavour.title, () => tests(flavour));
}

/** Removes every binlog but a new one. MariaDB keeps a file until its engine has flushed what is in it. */
export async function purgeLog({ sql }: Pick<MysqlDatabase, 'sql'>) {
  await sql('flush binary logs');
  await eventually(async () => {
    await sql(`flush engine logs; purge binary logs to '${(await sql('show binary logs')).at(-1)!.Log_name}'`);
    return (await sql('show binary logs')).length === 1;
  });
}
