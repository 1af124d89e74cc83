import { TailraceError } from '../../change/error.ts';
import type { Selection } from '../../change/selection.ts';
import { qualifiedName } from '../../change/table.ts';
import type { Query } from '../../clients/postgres-session.ts';
import { identifier, qualified } from '../../clients/postgres.ts';
import type { Entry } from './catalog.ts';
import { isExcluded } from './definition.ts';

/** What our replication connections call themselves. */
export const APPLICATION_NAME = 'tailrace';

export interface Server {
  readonly version: number;
  readonly user: string;
  readonly database: string;
  readonly databaseOid: string;
  readonly walLevel: string;
  readonly encoding: string;
  readonly standby: boolean;
  readonly synchronousStandbys: string;
}

export async function readServer(query: Query): Promise<Server> {
  const [server] = await query<Server>(`
    SELECT current_setting('server_version_num')::int / 10000 AS version, current_user AS user,
      current_database() AS database,
      (SELECT oid::text FROM pg_database WHERE datname = current_database()) AS "databaseOid",
      current_setting('wal_level') AS "walLevel", current_setting('server_encoding') AS encoding,
      pg_is_in_recovery() AS standby, current_setting('synchronous_standby_names') AS "synchronousStandbys"`);
  return server!;
}

const fault = (message: string, remedy: string): TailraceError => new TailraceError('setup', message, { remedy });

export function* serverFaults(server: Server): Generator<TailraceError> {
  if (server.version < 14) yield fault(`This is PostgreSQL ${server.version}.`, 'Upgrade it to 14 or newer.');
  if (server.walLevel !== 'logical') {
    yield fault(
      `wal_level is "${server.walLevel}", so the log does not hold row changes.`,
      'Run "ALTER SYSTEM SET wal_level = logical;" and restart PostgreSQL. On RDS and Aurora set ' +
        'rds.logical_replication = 1, on Cloud SQL cloudsql.logical_decoding = on, on Azure wal_level = logical.',
    );
  }
  if (server.encoding === 'SQL_ASCII') {
    yield fault(
      'The database has the encoding SQL_ASCII, so its text can be any bytes.',
      'Move the data to a database with a real encoding, such as UTF8.',
    );
  }
  if (server.standby) {
    yield new TailraceError('unavailable', 'The server is a standby.', { remedy: 'Point source.url at the primary.' });
  }
  if (new RegExp(`\\*|(^|[\\s,("])${APPLICATION_NAME}($|[\\s,)"])`, 'i').test(server.synchronousStandbys)) {
    yield fault(
      `synchronous_standby_names is '${server.synchronousStandbys}', so commits could wait for Tailrace as for a standby.`,
      `Name the real standbys: ALTER SYSTEM SET synchronous_standby_names = 'standby1'; SELECT pg_reload_conf();`,
    );
  }
}

/** Why publishing this table would make the application's updates and deletes fail. */
export function harmIn({ definition, access }: Entry): TailraceError | undefined {
  if (access.withoutIdentity.length > 0 || (definition.identity !== 'f' && definition.key.length === 0)) {
    return fault(
      `Table ${qualifiedName(definition)} has no replica identity, so publishing it would make its updates and deletes fail.`,
      `Give it a primary key that is not deferrable, or run: ` +
        logWholeRowsSql([definition, ...access.withoutIdentity, ...access.withOtherIdentity]),
    );
  }
  const virtual = definition.columns.find((column) => column.generated === 'v');
  if (virtual && definition.leaves.some((leaf) => leaf.identity === 'f')) {
    return fault(
      `Table ${qualifiedName(definition)} has REPLICA IDENTITY FULL and the virtual column ${virtual.name}, ` +
        'so publishing it would make its updates and deletes fail.',
      `Give it a primary key and run: ALTER TABLE ${qualified(definition)} REPLICA IDENTITY DEFAULT;`,
    );
  }
  return undefined;
}

/** Why the log would not say which row an update or a delete was about. */
export function partitionFault({ definition, access }: Entry): TailraceError | undefined {
  const [leaf] = access.withOtherIdentity;
  if (!leaf) return undefined;
  return fault(
    `The replica identity of partition ${qualifiedName(leaf)} does not cover that of ${qualifiedName(definition)}.`,
    `Run: ${logWholeRowsSql(access.withOtherIdentity)}`,
  );
}

function logWholeRowsSql(tables: readonly { schema: string; name: string }[]): string {
  return [...new Set(tables.map(qualified))].map((table) => `ALTER TABLE ${table} REPLICA IDENTITY FULL;`).join(' ');
}

/** Why this table's rows could not be had whole. */
export function* tableFaults(
  { definition, access }: Entry,
  selection: Selection,
  server: Server,
): Generator<TailraceError> {
  const name = qualifiedName(definition);
  const user = identifier(server.user);
  if (access.unlogged) {
    yield fault(`Table ${name} is unlogged.`, `Leave it out, or run: ALTER TABLE ${qualified(definition)} SET LOGGED;`);
  }
  if (access.rowSecurity) {
    yield fault(`Row security would hide rows of ${name} from a copy.`, `Run: ALTER ROLE ${user} BYPASSRLS;`);
  }
  if (access.filtered) {
    yield fault(
      `The publication has a row filter or a column list for ${name}.`,
      'Publish the whole table, and use exclude_columns.',
    );
  }
  for (const column of definition.columns) {
    const inKey = definition.key.includes(column.number);
    if (isExcluded(definition, column, selection)) {
      if (!inKey) continue;
      yield new TailraceError('config', `Column ${name}.${column.name} is part of the key, so it cannot be excluded.`, {
        remedy: 'Remove it from exclude_columns.',
      });
    } else if (access.unreadableColumns.includes(column.name)) {
      return yield fault(
        `Role ${server.user} may not read ${name}.`,
        `Run: GRANT USAGE ON SCHEMA ${identifier(definition.schema)} TO ${user}; ` +
          `GRANT SELECT ON ${qualified(definition)} TO ${user};`,
      );
    } else if (!column.logged && access.published && (inKey || definition.key.length === 0)) {
      yield fault(
        `The log omits the generated column ${name}.${column.name}, and there is no key to read it by.`,
        'Give the table a primary key of ordinary columns, or add the column to exclude_columns.',
      );
    }
  }
}
