import { randomBytes } from 'node:crypto';
import type pg from 'pg';
import type { Target } from '../../change/sink.ts';
import { keyNames, type Table } from '../../change/table.ts';
import { identifier, qualified } from '../../clients/postgres.ts';
import { inspect, register, registrationOf } from './catalog.ts';
import { replicaTypes } from './column-types.ts';
import { Migration } from './migration.ts';
import { checkTarget } from './refusals.ts';
import type { Settings } from './options.ts';
import { TableWriter } from './table-writer.ts';

/** Creates or alters the table that mirrors `table`, inside the caller's transaction. */
export async function prepareTable(
  client: pg.Client,
  settings: Settings,
  table: Table,
  previous: Table | undefined,
): Promise<{ target: Target; writer: TableWriter; isNew: boolean }> {
  const schema = settings.schema ?? table.schema;
  const name = qualified({ schema, name: table.name });
  // Behind Kafka, the owners of other lanes prepare the same tables.
  await client.query(`SELECT pg_advisory_xact_lock(hashtext('tailrace'), hashtext($1))`, [schema]);
  const existing = await inspect(client, name);
  const registered = await registrationOf(client, name);
  await checkTarget(client, settings, table, existing, registered);
  const types = await replicaTypes(client, table);
  const newKey = existing ? null : await createTable(client, schema, name, table, types);

  const known = registered?.oid === existing?.oid ? registered : undefined;
  const origin = {
    layout: known?.layout,
    idsHold: previous !== undefined,
    keyConstraint: known?.keyConstraint ?? newKey,
  };
  const migration = new Migration(
    client,
    name,
    existing ?? (await inspect(client, name))!,
    table,
    origin,
    settings.log,
  );
  const { oid, storage, columns } = await migration.run(types);
  const untouched = known ? known.storage === existing?.storage : previous === undefined;
  const stale = untouched ? migration.stale : 'its replica was replaced, truncated or rewritten';
  // As part of the identity, the need for a copy outlives a crash that comes before the pipeline has noted it.
  const generation = (known?.generation ?? 0) + (stale ? 1 : 0);
  const { keyConstraint } = migration;
  await register(client, name, { flow: settings.flow, oid, storage, layout: table, keyConstraint, generation });

  const empty = !existing || !(await client.query(`SELECT FROM ${name} LIMIT 1`)).rowCount;
  const target = { identity: `${oid}/${generation}`, empty, truncates: true, stale };
  return { target, writer: new TableWriter(name, table, columns), isNew: !existing };
}

/** Returns the name of its key's constraint. */
async function createTable(
  client: pg.Client,
  schema: string,
  name: string,
  table: Table,
  types: readonly string[],
): Promise<string | null> {
  const { rowCount } = await client.query('SELECT FROM pg_namespace WHERE nspname = $1', [schema]);
  if (!rowCount) await client.query(`CREATE SCHEMA ${identifier(schema)}`);
  const columns = table.columns.map((column, at) => `${identifier(column.name)} ${types[at]}`);
  const constraint = table.key.length > 0 ? `tailrace_key_${randomBytes(6).toString('hex')}` : null;
  const key = constraint
    ? [`CONSTRAINT ${constraint} PRIMARY KEY (${keyNames(table).map(identifier).join(', ')})`]
    : [];
  await client.query(`CREATE TABLE ${name} (${[...columns, ...key].join(', ')})`);
  return constraint;
}
