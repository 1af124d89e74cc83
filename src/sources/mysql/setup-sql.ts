import type { FlowContext } from '../../change/context.ts';
import { databaseOf } from '../../clients/mysql-url.ts';
import { identifier } from '../../clients/mysql.ts';
import type { Options } from './options.ts';
import { checkSettings, replicationGrant } from './preflight.ts';
import { Scope } from './schema/scope.ts';
import { survey } from './schema/survey.ts';
import { Server } from './server.ts';

/** The settings that this server lacks, and the grants that the URL's user needs. */
export async function setupSql(options: Options, context: FlowContext): Promise<string> {
  const server = new Server(options.url);
  try {
    const facts = await server.facts();
    const account = await server.account();
    const scope = new Scope(options, context.selection, facts);
    const { tables } = await survey(server, (table) => scope.includes(table), !options.insertsOnly);
    const { wrong, doubtful } = await checkSettings(server);
    const grant = (privilege: string, schemas: string[]): string[] =>
      [...new Set(schemas)]
        .filter(Boolean)
        .map((schema) => `GRANT ${privilege} ON ${identifier(schema)}.* TO ${account};`);
    const read = tables.flatMap(({ entry, ancestors }) => [entry, ...ancestors]).map(({ schema }) => schema);
    const keyless = tables.filter(({ entry }) => entry.key.length === 0).map(({ entry }) => entry.schema);
    const lines = [
      ...[...wrong, ...doubtful].flatMap(({ message, fix }) => [`-- ${message}`, fix]),
      replicationGrant(facts, account),
      ...grant('SELECT', [databaseOf(options.url), ...read]),
      ...grant('LOCK TABLES', facts.dialect === 'mysql' ? keyless : []),
    ];
    return `${lines.join('\n')}\n`;
  } finally {
    server.close();
  }
}
