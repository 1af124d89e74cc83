// How fast PostgreSQL can hand the rows to a reader that only counts them.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { to as copyTo } from 'pg-copy-streams';
import type { BenchDatabase } from './postgres.ts';

const HEADER_BYTES = 5;
const XLOG_DATA_HEADER_BYTES = 25;
const [COPY_DATA, ERROR_RESPONSE, XLOG_DATA] = Buffer.from('dEw');
/** pgoutput's insert, update and delete. */
const ROW_MESSAGES = [...Buffer.from('IUD')];
/** Resting whenever the socket is empty lets the kernel merge the walsender's small writes. */
const REST_MS = 10;
const FULL_READ_BYTES = 65536;

/** The slot is never advanced, so every run reads the same backlog. */
export async function markCeiling(db: BenchDatabase) {
  await db.sql('create publication ceiling for table orders');
  await db.sql(`select pg_create_logical_replication_slot($1, 'pgoutput')`, [db.name]);
}

export async function walsenderRate(db: BenchDatabase, rows: number) {
  const client = new pg.Client({ connectionString: db.url, replication: 'database' } as pg.ClientConfig);
  await client.on('error', () => {}).connect();
  const socket = client.connection.stream.removeAllListeners('data');
  client.connection.query(
    `START_REPLICATION SLOT ${db.name} LOGICAL 0/0 (proto_version '1', publication_names 'ceiling')`,
  );

  let [seen, start] = [0, 0];
  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of socket) {
    const bytes = Buffer.concat([rest, chunk]);
    let at = 0;
    while (at + HEADER_BYTES <= bytes.length) {
      const [body, end] = [at + HEADER_BYTES, at + 1 + bytes.readInt32BE(at + 1)];
      if (end > bytes.length) break;
      if (bytes[at] === ERROR_RESPONSE) throw new Error(bytes.toString('utf8', body, end));
      const isWal = bytes[at] === COPY_DATA && bytes[body] === XLOG_DATA;
      if (isWal && ROW_MESSAGES.includes(bytes[body + XLOG_DATA_HEADER_BYTES]!) && seen++ === 0)
        start = performance.now();
      at = end;
    }
    if (seen >= rows) return rows / ((performance.now() - start) / 1000);
    rest = bytes.subarray(at);
    if (chunk.length < FULL_READ_BYTES) await sleep(REST_MS);
  }
  throw new Error(`The stream ended after ${seen} of ${rows} rows.`);
}

export async function copyRate(db: BenchDatabase, rows: number) {
  const start = performance.now();
  const copy = db.client.query(copyTo('copy orders to stdout'));
  await once(copy.resume(), 'end');
  const seconds = (performance.now() - start) / 1000;
  // The count comes after the data.
  await db.sql('select');
  if (copy.rowCount !== rows) throw new Error(`COPY gave ${copy.rowCount} of ${rows} rows.`);
  return rows / seconds;
}
