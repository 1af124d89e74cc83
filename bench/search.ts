// PostgreSQL to OpenSearch: a plain index and a view-fed one, against a loader whose requests are ready-made.
import { uniqueName } from '../test/support/unique-name.ts';
import { INSERTS, MIXED, type Backlog } from './search/backlogs.ts';
import { benchSearch, type BenchSearch } from './search/server.ts';
import { arrivalRate } from './shared/arrival-rate.ts';
import type { Bench, Suite } from './shared/bench.ts';
import { meterTurn } from './shared/cpu-split.ts';
import { OrdersChecksum, ordersSchema } from './shared/orders.ts';
import { benchPostgres, type BenchDatabase, type BenchPostgres } from './shared/postgres.ts';
import { runTailraceOnce, startTailrace } from './shared/tailrace.ts';

const ROWS = 300_000;
/** Until about then the server's compiler takes a core, and each turn is quicker than the one before. */
const WARM_UP_ROWS = 1_000_000;
const LOADER_CONNECTIONS = 4;
const LOADER_BULK = 2500;

const VIEW_SCHEMA = `
  create table users (id int primary key, name text);
  insert into users select id, 'User ' || md5(id::text) from generate_series(0, 99999) id;
  analyze users;
  create view order_search as select orders.*, users.name as user_name from orders join users on users.id = user_id`;
const VIEW = { view: 'order_search', key: 'id', follows: { orders: 'id', users: 'user_id' } };

export default {
  scenarios: ['inserts', 'mixed'],
  engines: ['tailrace', 'loader', 'view'],
  async run(bench) {
    const [postgres, search] = await Promise.all([benchPostgres(bench), benchSearch(bench)]);
    for (const [at, scenario] of bench.scenarios.entries()) {
      await throughput(bench, postgres, search, scenario === 'inserts' ? INSERTS : MIXED, at === 0 && !bench.quick);
    }
  },
} satisfies Suite;

async function throughput(
  bench: Bench,
  postgres: BenchPostgres,
  search: BenchSearch,
  backlog: Backlog,
  isCold: boolean,
) {
  const db = await postgres.database(`${ordersSchema()}; ${VIEW_SCHEMA}`);
  const rows = bench.rows(ROWS);
  const warmUps = isCold ? Math.min(4, Math.ceil(WARM_UP_ROWS / rows / bench.engines.length)) : 1;
  // The engines then alternate, so that a slow spell falls on all of them.
  const turns = Array.from({ length: warmUps + bench.runs }, () => bench.engines)
    .flat()
    .map((engine) => {
      const name = uniqueName('bench');
      const indexes = { [name]: engine === 'view' ? VIEW : { table: 'orders' } };
      const sinks = { out: { type: 'elasticsearch', url: search.url, indexes } };
      return { engine, name, config: { name, source: { url: db.url }, sinks } };
    });
  await backlog.before(db, rows);
  // The loader too gets an index that Tailrace has mapped and filled.
  for (const { config } of turns) await runTailraceOnce(bench, config);
  await backlog.write(db, rows);
  const [table, bodies] = [await OrdersChecksum.of(db), await bulkBodies(db, rows)];

  const rates: Record<string, number> = {};
  for (const [turn, { engine, name, config }] of turns.entries()) {
    const endTurn = meterTurn({ source: postgres, target: search });
    const before = await search.operations(name);
    const running = engine === 'loader' ? undefined : startTailrace(bench, config);
    const [rate] = await Promise.all([
      arrivalRate(async () => (await search.operations(name)) - before, rows, { pollMs: 50, ...running }),
      running ?? load(search, name, [...bodies]),
    ]);
    const cpu = endTurn(running?.usage());
    await running?.stop();
    if (running) (await search.checksum(name)).assertEqual(table);
    await search.drop(name);
    if (turn < warmUps * bench.engines.length) continue;

    rates[engine] = rate;
    bench.record({ name: backlog.title, unit: 'rows/s', target: { atLeast: 0.85, of: 'loader' } }, engine, rate);
    cpu.record(bench, backlog.title, engine, rows);
    if (engine === 'view' && rates.tailrace) {
      const measure = { name: `${backlog.title}: view-fed`, unit: 'x plain', target: { atLeast: 0.5 } };
      bench.record(measure, 'tailrace', rate / rates.tailrace);
    }
  }
  await db.drop();
}

/** The same documents and deletes, with no versions and no aliases to check. */
async function bulkBodies(db: BenchDatabase, rows: number) {
  const bulks = await db.sql(
    `select string_agg(case when o.id is null then format('{"delete":{"_id":"%s"}}', n)
       else format(e'{"index":{"_id":"%s"}}\\n%s', n, (select row_to_json(document) from (select o.id, user_id,
         amount::text, status, note, meta::text, paid, created_at at time zone 'UTC' as created_at) document))
       end, e'\\n' order by n) as body
     from generate_series(1, ${rows}) n left join orders o on o.id = n group by n / ${LOADER_BULK} order by min(n)`,
  );
  return bulks.map(({ body }) => Buffer.from(`${body}\n`));
}

async function load(search: BenchSearch, index: string, bodies: Buffer[]) {
  const send = async () => {
    for (let body; (body = bodies.shift());) {
      const { errors } = await search.call('POST', `/${index}/_bulk?filter_path=errors`, body);
      if (errors) throw new Error('The server refused some of what the loader sent.');
    }
  };
  await Promise.all(Array.from({ length: LOADER_CONNECTIONS }, send));
}
