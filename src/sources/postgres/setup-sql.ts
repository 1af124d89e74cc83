import type { FlowContext } from '../../change/context.ts';
import { PostgresSession } from '../../clients/postgres-session.ts';
import { identifier, qualified } from '../../clients/postgres.ts';
import { Capture } from './capture.ts';
import type { Options } from './options.ts';
import { harmIn, readServer } from './preflight.ts';
import { alterPublicationSql, createPublicationSql } from './publication.ts';
import { defaultName } from './slot.ts';

/** What the tables' owner must run, so that the URL's role needs nothing but REPLICATION. */
export async function setupSql(options: Options, context: FlowContext): Promise<string> {
  const session = new PostgresSession(options.url);
  try {
    const name = options.publication ?? defaultName(context);
    const { version, user } = await readServer(session.query);
    const { publication, entries } = await new Capture(session, name, options, context).read();
    const tables = entries.map((entry) => entry.definition);
    context.selection.check(tables);
    const insertsOnly = !!options.insertsOnly;
    for (const harm of insertsOnly ? [] : entries.map(harmIn)) if (harm) throw harm;

    const unpublished = entries.filter((entry) => !entry.access.published).map((entry) => entry.definition);
    const schemas = [...new Set(tables.map((table) => identifier(table.schema)))];
    return [
      publication
        ? alterPublicationSql(name, 'ADD', unpublished)
        : createPublicationSql(name, tables, { version, insertsOnly }),
      ...schemas.map((schema) => `GRANT USAGE ON SCHEMA ${schema} TO ${identifier(user)};`),
      ...tables.map((table) => `GRANT SELECT ON ${qualified(table)} TO ${identifier(user)};`),
    ]
      .filter(Boolean)
      .join('\n');
  } finally {
    session.close();
  }
}
