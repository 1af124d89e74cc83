import { TailraceError } from '../../../change/error.ts';
import { qualifiedName, type TableName } from '../../../change/table.ts';
import { errorNumber, qualified } from '../../../clients/mysql.ts';
import type { Server } from '../server.ts';
import { Ancestry, type Ancestor } from './cascades.ts';
import { listTables, readEntry, type Entry } from './catalog.ts';

const ACCESS_DENIED = 1142;

export interface Survey {
  readonly tables: readonly { readonly entry: Entry; readonly ancestors: readonly Ancestor[] }[];
  /** One for each wanted table that cannot be captured, and so is not among `tables`. */
  readonly faults: readonly TailraceError[];
}

/** The wanted tables as they are now. */
export function survey(server: Server, isWanted: (table: TableName) => boolean, follows: boolean): Promise<Survey> {
  return server.use(async (connection) => {
    const ancestry = new Ancestry(connection);
    const tables = [];
    const faults = [];
    for (const table of (await listTables(connection)).filter(isWanted)) {
      try {
        const entry = await readEntry(connection, table);
        const fault = entry && faultOf(entry);
        if (fault) faults.push(fault);
        else if (entry) tables.push({ entry, ancestors: follows ? await ancestry.of(entry) : [] });
      } catch (cause) {
        if (errorNumber(cause) !== ACCESS_DENIED) throw cause;
        const needed = /^SHOW CREATE TABLE (.*)/s.exec((cause as { sql: string }).sql)?.[1] ?? qualified(table);
        const why = needed === qualified(table) ? '' : `, whose changes may cascade into ${qualifiedName(table)}`;
        const remedy = `Run: GRANT SELECT ON ${needed} TO ${await server.account()};`;
        faults.push(new TailraceError('setup', `The user may not read ${needed}${why}.`, { remedy, cause }));
      }
    }
    return { tables, faults };
  });
}

export function faultOf(entry: Entry): TailraceError | undefined {
  const fault = (why: string, remedy: string): TailraceError =>
    new TailraceError('setup', `Table ${qualifiedName(entry)} ${why}.`, {
      remedy: `Leave it out of "tables", or run: ALTER TABLE ${qualified(entry)} ${remedy};`,
    });
  if (entry.isVersioned) {
    return fault(
      'is system-versioned, so its deletes are logged as updates of hidden columns',
      'DROP SYSTEM VERSIONING',
    );
  }
  if (entry.columns.some((column) => column.nativeType.endsWith('/* mariadb-5.3 */'))) {
    return fault('stores times in a format that the binlog does not describe', 'FORCE');
  }
  if (entry.key.length === 0 && entry.engine !== 'InnoDB') {
    return fault('has neither a key nor snapshots, so no copy can be matched to its changes', 'ENGINE=InnoDB');
  }
  return undefined;
}
