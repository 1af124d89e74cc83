import type { Query } from '../../clients/postgres-session.ts';
import { dropPublication } from './publication.ts';

const PREFIX = 'tailrace_temporary_';

/** A name that is in use as long as server process `pid` lives. Publications that outlived theirs are dropped first. */
export async function temporaryName(query: Query, pid: number): Promise<string> {
  const abandoned = await query<{ name: string }>(
    `SELECT pubname AS name FROM pg_publication
     WHERE starts_with(pubname, $1) AND pg_has_role(pubowner, 'USAGE')
       AND pubname NOT IN (SELECT $1 || pid FROM pg_stat_activity WHERE pid <> $2)`,
    [PREFIX, pid],
  );
  for (const { name } of abandoned) await dropPublication(query, name);
  return `${PREFIX}${pid}`;
}
