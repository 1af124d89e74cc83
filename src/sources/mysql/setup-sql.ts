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
    const read = tables.flatMap(({ entry, ancestors }) => [entry, ...ancestors]).map(({ schema }) => schema);
    const schemas = [...new Set([databaseOf(options.url), ...read])].filter(Boolean);
    const lines = [
      ...[...wrong, ...doubtful].flatMap(({ message, fix }) => [`-- ${message}`, fix]),
      replicationGrant(facts, account),
      ...schemas.map((schema) => `GRANT SELECT ON ${identifier(schema)}.* TO ${account};`),
    ];
    return `${lines.join('\n')}\n`;
  } finally {
    server.close();
  }
}
