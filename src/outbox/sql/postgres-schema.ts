export function postgresMigrations(schema: string): string[][] {
  return [[...tables(schema), ...functions(schema)]];
}

function tables(schema: string): string[] {
  return [
    `CREATE SCHEMA IF NOT EXISTS ${schema}`,
    `CREATE TABLE IF NOT EXISTS ${schema}.versions (
  version integer PRIMARY KEY,
  owner text
)`,
    `CREATE TABLE IF NOT EXISTS ${schema}.outbox (
  seq bigint GENERATED ALWAYS AS IDENTITY (CACHE 1) PRIMARY KEY,
  id uuid NOT NULL DEFAULT gen_random_uuid(),
  created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  published_at timestamptz,
  aggregate_type text NOT NULL,
  aggregate_id text NOT NULL,
  event_type text NOT NULL,
  payload text,
  payload_bytes bytea,
  headers jsonb
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false)`,
    `CREATE INDEX IF NOT EXISTS outbox_pending ON ${schema}.outbox (seq) WHERE published_at IS NULL`,
    `CREATE INDEX IF NOT EXISTS outbox_published ON ${schema}.outbox (published_at) WHERE published_at IS NOT NULL`,
    // Rows to lock. Advisory locks would run out in a transaction with many keys, and buckets would tie unrelated keys.
    `CREATE UNLOGGED TABLE IF NOT EXISTS ${schema}.outbox_keys (
  hash bigint PRIMARY KEY
) WITH (vacuum_truncate = false)`,
    `CREATE TABLE IF NOT EXISTS ${schema}.leases (
  outbox text,
  shard integer,
  owner text NOT NULL,
  expires_at timestamptz NOT NULL,
  PRIMARY KEY (outbox, shard)
)`,
    `CREATE TABLE IF NOT EXISTS ${schema}.checkpoints (
  outbox text PRIMARY KEY,
  positions text NOT NULL
)`,
    `CREATE TABLE IF NOT EXISTS ${schema}.inbox (
  received_at timestamptz NOT NULL DEFAULT statement_timestamp(),
  consumer text COLLATE "C",
  event_id text COLLATE "C",
  PRIMARY KEY (consumer, event_id)
)`,
    `CREATE INDEX IF NOT EXISTS inbox_age ON ${schema}.inbox (consumer, received_at)`,
    `CREATE TABLE IF NOT EXISTS ${schema}.dead_letters (
  seq bigint GENERATED ALWAYS AS IDENTITY (CACHE 1) PRIMARY KEY,
  consumer text COLLATE "C" NOT NULL,
  key_hash text COLLATE "C",
  event_id text NOT NULL,
  envelope text NOT NULL,
  payload bytea,
  attempts integer NOT NULL,
  error text,
  retry_at timestamptz,
  created_at timestamptz NOT NULL DEFAULT statement_timestamp()
)`,
    `CREATE INDEX IF NOT EXISTS dead_letters_key ON ${schema}.dead_letters (consumer, key_hash, seq)`,
    `CREATE TABLE IF NOT EXISTS ${schema}.sagas (
  name text COLLATE "C",
  id text COLLATE "C",
  status text NOT NULL,
  state text NOT NULL,
  wake_at timestamptz,
  started_at timestamptz NOT NULL DEFAULT statement_timestamp(),
  PRIMARY KEY (name, id)
)`,
    `CREATE INDEX IF NOT EXISTS sagas_unfinished ON ${schema}.sagas (name, wake_at)
  WHERE status IN ('running', 'compensating', 'stuck')`,
    `CREATE TABLE IF NOT EXISTS ${schema}.saga_steps (
  token text COLLATE "C" PRIMARY KEY,
  status text NOT NULL,
  reply text,
  created_at timestamptz NOT NULL DEFAULT statement_timestamp()
)`,
  ];
}

function functions(schema: string): string[] {
  const insertOne = `-- Locks the key before seq is drawn, so that seq follows each key's commit order.
  INSERT INTO ${schema}.outbox_keys VALUES (hashtextextended(aggregate_type || ':' || aggregate_id, 0))
    ON CONFLICT (hash) DO UPDATE SET hash = 0 WHERE false;
  INSERT INTO ${schema}.outbox (id, aggregate_type, aggregate_id, event_type, payload, payload_bytes, headers)`;
  const proveTransaction = `-- Only a statement inside a transaction begins with an id. If there is none, it takes one, so that a second try can tell.
  IF pg_current_xact_id_if_assigned() IS NULL AND pg_current_xact_id() IS NOT NULL THEN RETURN NULL; END IF;`;
  return [
    `CREATE OR REPLACE FUNCTION ${schema}.emit(
  aggregate_type text, aggregate_id text, event_type text, payload text,
  headers jsonb DEFAULT NULL, id uuid DEFAULT gen_random_uuid(), payload_bytes bytea DEFAULT NULL
) RETURNS uuid LANGUAGE plpgsql AS $$
BEGIN
  ${insertOne}
    VALUES (id, aggregate_type, aggregate_id, event_type, payload, payload_bytes, headers);
  RETURN id;
END $$`,
    `CREATE OR REPLACE FUNCTION ${schema}.write_one(
  id text, aggregate_type text, aggregate_id text, event_type text, payload text, headers text
) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  ${proveTransaction}
  ${insertOne}
    VALUES (id::uuid, aggregate_type, aggregate_id, event_type, payload, NULL, headers::jsonb);
  RETURN '';
END $$`,
    `CREATE OR REPLACE FUNCTION ${schema}.write_all(events json) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  ${proveTransaction}
  -- In one order for all callers, so that two calls cannot deadlock.
  INSERT INTO ${schema}.outbox_keys
    SELECT hashtextextended(aggregate || ':' || key, 0) FROM json_to_recordset(events) AS e(aggregate text, key text)
    GROUP BY 1 ORDER BY min((aggregate || ':' || key) COLLATE "C")
    ON CONFLICT (hash) DO UPDATE SET hash = 0 WHERE false;
  INSERT INTO ${schema}.outbox (id, aggregate_type, aggregate_id, event_type, payload, payload_bytes, headers)
    SELECT id, aggregate, key, type, text, decode(hex, 'hex'), headers::jsonb
    FROM json_to_recordset(events) AS e(id uuid, aggregate text, key text, type text, text text, hex text, headers text);
  RETURN '';
END $$`,
    `CREATE OR REPLACE FUNCTION ${schema}.admit(text, text, text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO ${schema}.inbox (consumer, event_id) VALUES ($1, $2) ON CONFLICT DO NOTHING;
  IF NOT FOUND THEN RETURN 'repeat'; END IF;
  PERFORM FROM ${schema}.dead_letters WHERE consumer = $1 AND key_hash = $3 LIMIT 1;
  RETURN CASE WHEN FOUND THEN 'held' ELSE 'new' END;
END $$`,
  ];
}
