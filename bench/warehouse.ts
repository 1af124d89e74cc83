// PostgreSQL to ClickHouse: Tailrace against a loader that has the same rows ready to send, and the source's ceiling.
import { SETTINGS } from '../src/sinks/clickhouse/client.ts';
import { clickHouseQuery, startClickHouse } from '../test/servers/clickhouse.ts';
import { uniqueName } from '../test/support/unique-name.ts';
import { markCeiling, walsenderRate } from './shared/ceiling.ts';
import { runToEnd } from './replica/run-to-end.ts';
import type { Bench, Suite } from './shared/bench.ts';
import { meterTurn } from './shared/cpu-split.ts';
import { loadOrders, OrdersChecksum, ordersSchema } from './shared/orders.ts';
import { type BenchDatabase, type BenchPostgres, benchPostgres } from './shared/postgres.ts';
import { runTailraceOnce } from './shared/tailrace.ts';

type Server = Awaited<ReturnType<typeof startClickHouse>>;
type Query = (sql: string | Buffer) => Promise<string>;

/** About the size of Tailrace's own blocks. */
const ROWS_PER_BODY = 40_000;

/** The loader gets the quick settings that Tailrace uses. */
const queryOf =
  ({ url }: Server): Query =>
  (sql) =>
    clickHouseQuery(url, sql, SETTINGS);

/** Each order is changed once: four of five are updated, and the rest deleted. */
const changeOrders = (db: BenchDatabase, rows: number) =>
  db.sql(`
    do $$ begin for n in 1..${rows} by 100 loop
      update orders set status = 'shipped', amount = amount + 1 where id between n and n + 79;
      delete from orders where id between n + 80 and n + 99;
      commit;
    end loop; end $$`);

/** Sends the rows above `version` again, into a table that has the others. */
async function load(target: Server, table: string, version: string, rows: number) {
  const query = queryOf(target);
  const columns = `* except _tailrace_loaded_at`;
  const bodies: Buffer[] = [];
  for (let first = 1; first <= rows; first += ROWS_PER_BODY) {
    const where = `_tailrace_version > ${version} and id >= ${first} and id < ${first + ROWS_PER_BODY}`;
    const lines = await query(`select ${columns} from ${table} where ${where} format TabSeparated`);
    bodies.push(Buffer.from(`insert into ${table}_loaded (${columns}) format TabSeparated\n${lines}`));
  }
  const endTurn = meterTurn({ target });
  const start = performance.now();
  for (const body of bodies) await query(body);
  const seconds = (performance.now() - start) / 1000;
  const cpu = endTurn();
  const arrived = await query(`select count() from ${table}_loaded where _tailrace_version > ${version}`);
  if (Number(arrived) !== rows) throw new Error(`The loader delivered ${arrived} of ${rows} rows.`);
  return { rate: rows / seconds, cpu };
}

async function assertEqual(query: Query, view: string, source: BenchDatabase) {
  const time = `formatDateTime(created_at, '%Y-%m-%dT%H:%i:%S.%f')`;
  const text = `concatWithSeparator('|', toString(id), toString(user_id), toDecimalString(amount, 2), status, note, meta, toString(paid), ${time})`;
  const digest = `bitShiftRight(reinterpretAsUInt32(reverse(substring(MD5(${text}), 1, 4))), 4)`;
  const [rows, sum] = (await query(`select count(), sum(${digest}) from ${view}`)).split('\t').map(Number);
  Object.assign(new OrdersChecksum(), { rows, sum }).assertEqual(await OrdersChecksum.of(source));
}

async function measure(bench: Bench, postgres: BenchPostgres, target: Server, mix: boolean) {
  const [source, query] = [await postgres.database(ordersSchema()), queryOf(target)];
  const title = mix ? 'Updates and deletes' : 'Inserts';
  const rows = bench.rows(1_000_000);
  if (mix) await loadOrders(source, rows, 1000);
  const configs = Array.from({ length: bench.runs }, () => uniqueName('warehouse')).map((name) => ({
    name,
    source: { url: source.url },
    sinks: { warehouse: { type: 'clickhouse', url: `${target.url}/${name}` } },
  }));
  for (const config of configs) await runTailraceOnce(bench, config);
  await markCeiling(source);
  await (mix ? changeOrders(source, rows) : loadOrders(source, rows, 100));

  const rate = { name: title, unit: 'rows/s' };
  for (const config of configs) {
    const table = `${config.name}.orders__rows`;
    const version = (await query(`select max(_tailrace_version) from ${table}`)).trim();
    await query(`create table ${table}_loaded as ${table}`);
    await query(`insert into ${table}_loaded select * from ${table}`);
    const endTurn = meterTurn({ source: postgres, target });
    const usage = await runToEnd(bench, config, ['run', '--once']);
    const [ended, cpu] = [Date.now(), endTurn(usage)];
    // From the first insert until the process has ended. Polling would take the server's one thread from this turn only.
    const first = `select toUnixTimestamp64Milli(min(_tailrace_loaded_at)) from ${table} where _tailrace_version > ${version}`;
    const ours = (1000 * rows) / (ended - Number(await query(first)));
    await assertEqual(query, `${config.name}.orders`, source);
    const loader = await load(target, table, version, rows);
    await query(`drop database ${config.name} sync`);
    const ceiling = await walsenderRate(source, rows);
    const splits = { tailrace: cpu, loader: loader.cpu };
    for (const [engine, value] of Object.entries({ tailrace: ours, loader: loader.rate, ceiling }))
      bench.record(rate, engine, value);
    const share = { name: `${title}: share of the lower of the two`, unit: '%', target: { atLeast: 85 } };
    bench.record(share, 'tailrace', (100 * ours) / Math.min(loader.rate, ceiling));
    for (const [engine, split] of Object.entries(splits)) split.record(bench, title, engine, rows);
    bench.record(
      { name: `${title}: peak memory`, unit: 'MB', target: { atMost: 200 } },
      'tailrace',
      usage.peakMegabytes,
    );
  }
  await source.drop();
}

export default {
  scenarios: ['inserts', 'mix'],
  engines: ['tailrace', 'loader', 'ceiling'],
  async run(bench) {
    const [postgres, target] = await Promise.all([benchPostgres(bench), bench.own(startClickHouse())]);
    for (const scenario of bench.scenarios) {
      await measure(bench, postgres, target, scenario === 'mix');
    }
  },
} satisfies Suite;
