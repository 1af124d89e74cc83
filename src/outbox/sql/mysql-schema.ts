const OPTIONS = 'ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin';
const NOW = 'DATETIME(6) NOT NULL DEFAULT (UTC_TIMESTAMP(6))';

export function mysqlMigrations(schema: string): string[][] {
  return [[...tables(schema), ...procedures(schema)]];
}

/** What tells rows apart is binary: a collation would take `a` and `a ` for the same id. */
function tables(schema: string): string[] {
  return [
    `CREATE DATABASE IF NOT EXISTS ${schema} CHARACTER SET utf8mb4 COLLATE utf8mb4_bin`,
    `CREATE TABLE IF NOT EXISTS ${schema}.versions (
  version INT PRIMARY KEY,
  owner VARCHAR(64)
) ${OPTIONS}`,
    `CREATE TABLE IF NOT EXISTS ${schema}.outbox (
  seq BIGINT AUTO_INCREMENT PRIMARY KEY,
  id CHAR(36) NOT NULL DEFAULT (UUID()),
  created_at ${NOW},
  published_at DATETIME(6),
  aggregate_type VARCHAR(255) NOT NULL,
  aggregate_id VARCHAR(255) NOT NULL,
  event_type VARCHAR(255) NOT NULL,
  payload LONGTEXT,
  payload_bytes LONGBLOB,
  headers LONGTEXT,
  KEY outbox_pending (published_at, seq)
) ${OPTIONS}`,
    `CREATE TABLE IF NOT EXISTS ${schema}.outbox_keys (
  hash BIGINT PRIMARY KEY
) ${OPTIONS}`,
    `CREATE TABLE IF NOT EXISTS ${schema}.leases (
  outbox VARBINARY(600),
  shard INT,
  owner VARBINARY(64) NOT NULL,
  expires_at DATETIME(6) NOT NULL,
  PRIMARY KEY (outbox, shard)
) ${OPTIONS}`,
    `CREATE TABLE IF NOT EXISTS ${schema}.checkpoints (
  outbox VARBINARY(600) PRIMARY KEY,
  positions LONGTEXT NOT NULL
) ${OPTIONS}`,
    `CREATE TABLE IF NOT EXISTS ${schema}.inbox (
  received_at ${NOW},
  consumer VARBINARY(255),
  event_id VARBINARY(255),
  PRIMARY KEY (consumer, event_id),
  KEY inbox_age (consumer, received_at)
) ${OPTIONS}`,
    `CREATE TABLE IF NOT EXISTS ${schema}.dead_letters (
  seq BIGINT AUTO_INCREMENT PRIMARY KEY,
  consumer VARBINARY(600) NOT NULL,
  key_hash VARBINARY(64),
  event_id VARBINARY(1020) NOT NULL,
  envelope LONGTEXT NOT NULL,
  payload LONGBLOB,
  attempts INT NOT NULL,
  error TEXT,
  retry_at DATETIME(6),
  created_at ${NOW},
  KEY dead_letters_key (consumer, key_hash, seq)
) ${OPTIONS}`,
    `CREATE TABLE IF NOT EXISTS ${schema}.sagas (
  name VARBINARY(255),
  id VARBINARY(1020),
  status VARCHAR(16) NOT NULL,
  state LONGTEXT NOT NULL,
  wake_at DATETIME(6),
  started_at ${NOW},
  PRIMARY KEY (name, id),
  KEY sagas_unfinished (status, name, wake_at)
) ${OPTIONS}`,
    `CREATE TABLE IF NOT EXISTS ${schema}.saga_steps (
  token VARBINARY(64) PRIMARY KEY,
  status VARCHAR(16) NOT NULL,
  reply LONGTEXT,
  created_at ${NOW}
) ${OPTIONS}`,
  ];
}

function procedures(schema: string): string[] {
  const text = 'LONGTEXT CHARACTER SET utf8mb4 COLLATE utf8mb4_bin';
  const events = `JSON_TABLE(events, '$[*]' COLUMNS (n FOR ORDINALITY, ${['id', 'aggregate', 'key', 'type', 'text', 'hex', 'headers'].map((field) => `\n      \`${field}\` ${text} PATH '$.${field}'`).join()})) AS e`;
  const hash = (key: string): string => `CONV(LEFT(SHA2(${key}, 256), 15), 16, 10)`;
  return [
    `CREATE PROCEDURE IF NOT EXISTS ${schema}.require_transaction() SQL SECURITY INVOKER
BEGIN
  -- Outside a transaction, the savepoint is gone as soon as it is set.
  DECLARE EXIT HANDLER FOR 1305 SIGNAL SQLSTATE '25000' SET MESSAGE_TEXT = 'No transaction is open', MYSQL_ERRNO = 1179;
  SAVEPOINT tailrace;
  RELEASE SAVEPOINT tailrace;
END`,
    `CREATE PROCEDURE IF NOT EXISTS ${schema}.emit(
  aggregate_type ${text}, aggregate_id ${text},
  event_type ${text}, payload ${text}
) SQL SECURITY INVOKER
  CALL ${schema}.emit_all(JSON_ARRAY(JSON_OBJECT(
    'aggregate', aggregate_type, 'key', aggregate_id, 'type', event_type, 'text', CONCAT(payload, ''))))`,
    `CREATE PROCEDURE IF NOT EXISTS ${schema}.emit_all(events ${text}) SQL SECURITY INVOKER
BEGIN
  CALL ${schema}.require_transaction();
  -- Locks the keys before seq is drawn, so that seq follows each key's commit order.
  INSERT INTO ${schema}.outbox_keys
    SELECT ${hash("CONCAT(e.aggregate, ':', e.key)")} FROM ${events}
    ORDER BY CONCAT(e.aggregate, ':', e.key)
    ON DUPLICATE KEY UPDATE hash = hash;
  INSERT INTO ${schema}.outbox (id, aggregate_type, aggregate_id, event_type, payload, payload_bytes, headers)
    SELECT COALESCE(e.id, UUID()), e.aggregate, e.key, e.type, e.text, UNHEX(e.hex), e.headers FROM ${events}
    ORDER BY e.n;
END`,
  ];
}
