// A service that records each event in the transaction that its inbox gives it: inbox-consumer.js DIST run
import { readFileSync } from 'node:fs';
import { createPool } from 'mysql2/promise';
import pg from 'pg';

const [dist] = process.argv.slice(2);
const { event, fromMysql2, fromPg, outbox } = await import(`${dist}/outbox/index.js`);
const { log } = await import(`${dist}/cli/log.js`);
const { url, kafka, tables } = JSON.parse(readFileSync('tailrace.yaml', 'utf8'));

const isPostgres = url.startsWith('postgres');
const pool = isPostgres ? new pg.Pool({ connectionString: url }).on('error', () => {}) : createPool(url);
const box = outbox(isPostgres ? fromPg(pool) : fromMysql2(pool), { schema: `box_${tables[0]}`, log });
const insert = `insert into effects (tbl, payload) values (${isPostgres ? '$1, $2' : '?, ?'})`;

const consumer = box.consumer('recorder', { backoff: '100ms' });
for (const table of tables) {
  const codec = { encode: (text) => Buffer.from(text), decode: (bytes) => Buffer.from(bytes).toString() };
  const written = event(`${table}.written`, { aggregate: table, key: null, ...codec });
  consumer.on(written, (payload, { tx }) => tx.query(insert, [table, payload]));
}
// As a supervisor would, it tries again if it starts during an outage.
while (!(await consumer.start(kafka).catch((error) => log.warn({}, error.message)))) {
  await new Promise((resolve) => setTimeout(resolve, 200));
}
log.info({}, 'Consuming.');
