import { fault, orElse, warning, type Examination, type Finding } from '../../change/finding.ts';
import { ClickHouse, exceptionCode, identifier, literal } from './client.ts';
import { OWN_PREFIX, VERSION } from './names.ts';
import type { Options } from './options.ts';

const RIGHTS = 'SELECT, INSERT, ALTER, CREATE TABLE, CREATE VIEW, DROP TABLE, DROP VIEW';
const SYNTAX_ERROR = 62;

export async function* examine(options: Options): Examination {
  const client = new ClickHouse(options);
  try {
    const [session] = await client.select<{ user: string; readonly: string }>(
      "SELECT currentUser() AS user, toString(getSetting('readonly')) AS readonly",
    );
    const user = identifier(session!.user);
    if (session!.readonly !== '0') {
      return yield fault(`User ${session!.user} may only read.`, `Run: ALTER USER ${user} SETTINGS readonly = 0`);
    }
    yield* await missingRights(client, user);

    const lax = await client.select<{ name: string }>(`
      SELECT name FROM system.tables
      WHERE database = ${literal(client.database)} AND engine LIKE '%MergeTree' AND engine NOT LIKE 'Shared%'
        AND (startsWith(name, ${literal(OWN_PREFIX)}) OR position(create_table_query, ${literal(VERSION)}) > 0)
        AND position(engine_full, 'fsync_after_insert = 1') = 0`);
    const warnings = lax.map(({ name }) =>
      warning(
        `Table ${name} acknowledges inserts before they are on disk, so a power cut can lose them.`,
        `Run: ALTER TABLE ${client.table(name)} MODIFY SETTING fsync_after_insert = 1, fsync_part_directory = 1`,
      ),
    );
    yield* orElse(warnings, 'Its inserts are durable.');
  } finally {
    await client.close();
  }
}

async function missingRights(client: ClickHouse, user: string): Promise<readonly Finding[]> {
  const grant = `GRANT ${RIGHTS} ON ${identifier(client.database)}.*`;
  try {
    let answer = '';
    for await (const bytes of client.stream(`CHECK ${grant}`)) answer += bytes.toString();
    const faults = answer.trim() === '0' ? [fault('The user lacks rights.', `Run: ${grant} TO ${user}`)] : [];
    return orElse(faults, 'Its user may create and write the tables.');
  } catch (error) {
    // Older servers have no way to ask.
    if (exceptionCode(error) === SYNTAX_ERROR) return [];
    throw error;
  }
}
