import type pg from 'pg';
import { TailraceError } from '../../change/error.ts';
import { qualifiedName, type Table } from '../../change/table.ts';
import { identifier, literal, qualified } from '../../clients/postgres.ts';
import type { Registration, TargetTable } from './catalog.ts';
import type { Settings } from './options.ts';

const MAX_NAME_BYTES = 63;

/** Throws unless it is safe to make the table of this name a copy of `table`. */
export async function checkTarget(
  client: pg.Client,
  settings: Settings,
  table: Table,
  found: TargetTable | undefined,
  registered: Registration | undefined,
): Promise<void> {
  const place = { schema: settings.schema ?? table.schema, name: table.name };
  const refuse = (why: string, remedy: string): never => {
    const message = `Cannot copy ${qualifiedName(table)} to ${qualifiedName(place)} in ${client.database}: ${why}.`;
    throw new TailraceError('setup', message, { remedy });
  };

  const names = [place.schema, place.name, ...table.columns.map(({ name }) => name)];
  const long = names.find((name) => Buffer.byteLength(name) > MAX_NAME_BYTES);
  if (long) refuse(`the name ${long} is over PostgreSQL's ${MAX_NAME_BYTES} bytes`, 'Shorten it, or exclude it.');
  if (found && !found.durable) {
    refuse('that is not a plain, logged table', 'Drop it, or give the sink another "schema".');
  }

  const known = registered?.oid === found?.oid ? registered : undefined;
  if (known && (known.flow !== settings.flow || known.layout.schema !== table.schema)) {
    const { flow, layout } = known;
    refuse(
      `it is the copy that ${flow} keeps of ${qualifiedName(layout)}`,
      'Give each its own "schema". If that copy is no longer kept, hand the table over: ' +
        `DELETE FROM tailrace.replica_tables WHERE target = ${literal(qualified(place))};`,
    );
  }

  const wouldBeCaptured = settings.selection.includes(place) && (found !== undefined || place.schema !== table.schema);
  if (!known && (wouldBeCaptured || found?.published) && (await isSourceOf(client, table))) {
    refuse(
      'that is the source database, and the source captures that table',
      'Point the sink at another database, or give it a "schema" that source.tables leaves out.',
    );
  }

  // Merged changes do not come in the source's order, so a cascade could take rows that the source has kept.
  if (found?.cascade) {
    refuse(
      `its foreign key ${found.cascade} has an ON DELETE or ON UPDATE action, which could lose rows`,
      `The source's own cascades arrive as changes. In the replica: ALTER TABLE ${qualified(place)} ` +
        `DROP CONSTRAINT ${identifier(found.cascade)}; You may add it again with no action.`,
    );
  }
}

/** A database of the same name on another server has no logical slot, even if it was made from the source's dump. */
async function isSourceOf(client: pg.Client, table: Table): Promise<boolean> {
  if (table.dialect !== 'postgresql') return false;
  const { rowCount } = await client.query(
    'SELECT FROM pg_replication_slots WHERE database = current_database() AND database = $1',
    [table.database],
  );
  return Boolean(rowCount);
}
