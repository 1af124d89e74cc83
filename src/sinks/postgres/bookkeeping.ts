import type pg from 'pg';
import { TailraceError } from '../../change/error.ts';
import { connect, destroy, postgresError, sqlState } from '../../clients/postgres.ts';

const FORMAT = 1;

/** What `tailrace.hold_lanes` raises. */
export const FENCED = 'TR001';
export const UNDEFINED_TABLE = '42P01';

const TABLES = ['checkpoints', 'owners', 'replica_tables', 'parked_changes'].map((name) => `tailrace.${name}`);

// IF NOT EXISTS asks for the right to create a schema even where there is one.
const CREATE = `
  SELECT pg_advisory_xact_lock(hashtext('tailrace'));
  DO $$ BEGIN IF to_regnamespace('tailrace') IS NULL THEN CREATE SCHEMA tailrace; END IF; END $$;
  CREATE TABLE IF NOT EXISTS tailrace.checkpoints (
    flow text, name text COLLATE "C", value text NOT NULL, PRIMARY KEY (flow, name));
  CREATE TABLE IF NOT EXISTS tailrace.owners (
    flow text, lane text, epoch bigint NOT NULL, format int NOT NULL DEFAULT ${FORMAT}, PRIMARY KEY (flow, lane));
  CREATE TABLE IF NOT EXISTS tailrace.replica_tables (
    target text PRIMARY KEY, flow text NOT NULL, table_oid oid NOT NULL, storage oid NOT NULL, layout json NOT NULL,
    key_constraint text, generation int NOT NULL);
  CREATE TABLE IF NOT EXISTS tailrace.parked_changes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, parked_at timestamptz NOT NULL DEFAULT now(), flow text NOT NULL,
    source_table text NOT NULL, operation text NOT NULL, key text NOT NULL, reason text NOT NULL, before json, after json);
  CREATE OR REPLACE FUNCTION tailrace.hold_lanes(text, jsonb) RETURNS void LANGUAGE plpgsql AS $$
  DECLARE claimed record;
  BEGIN
    FOR claimed IN SELECT * FROM jsonb_each_text($2) LOOP
      PERFORM FROM tailrace.owners WHERE flow = $1 AND lane = claimed.key AND epoch = claimed.value::bigint FOR UPDATE;
      IF NOT FOUND THEN RAISE 'a newer owner has taken over' USING ERRCODE = '${FENCED}'; END IF;
    END LOOP;
  END $$`;

/** The source forgets what a commit has acknowledged, so a commit must be on disk. A stricter setting stays. */
const SESSION = `
  SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
  SET jit = off; SET random_page_cost = 1.1; SET max_parallel_workers_per_gather = 0`;

export async function openSession(url: string): Promise<pg.Client> {
  const client = await connect(url);
  try {
    await client.query(SESSION);
    return client;
  } catch (error) {
    destroy(client);
    throw postgresError(error, url);
  }
}

/** Makes Tailrace's own tables in the replica's database, unless they are there. */
export async function ensureBookkeeping(client: pg.Client, flow: string): Promise<void> {
  const { rowCount: missing } = await client.query(
    `SELECT FROM unnest($1::text[]) name WHERE to_regclass(name) IS NULL OR to_regproc('tailrace.hold_lanes') IS NULL`,
    [TABLES],
  );
  try {
    if (missing) await client.query(CREATE);
  } catch (cause) {
    if (sqlState(cause) !== '42501') throw cause;
    throw new TailraceError(
      'setup',
      `User ${client.user} may not create the checkpoint tables in ${client.database}.`,
      {
        cause,
        remedy: 'Grant it CREATE on the database, or make the schema "tailrace" and grant it USAGE and CREATE on that.',
      },
    );
  }
  const newer = await client.query('SELECT FROM tailrace.owners WHERE flow = $1 AND format > $2', [flow, FORMAT]);
  if (newer.rowCount) {
    throw new TailraceError('setup', `The replica's checkpoint was written by a newer release of Tailrace.`, {
      remedy: 'Upgrade Tailrace.',
    });
  }
}
