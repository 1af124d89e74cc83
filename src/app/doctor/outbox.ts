import type { FlowContext } from '../../change/context.ts';
import { fault, ok, warning, type Examination } from '../../change/finding.ts';
import { silentLogger } from '../../change/logger.ts';
import { Cluster } from '../../clients/kafka/cluster.ts';
import { examineTopics } from '../../clients/kafka/doctor.ts';
import { openPool } from '../../outbox/adapters/own-pool.ts';
import { topicOf, topicPattern } from '../../outbox/kafka/options.ts';
import type { Options } from '../../outbox/options.ts';
import { logContext } from '../../outbox/relay/log-source.ts';
import { readMapping, tableNameOf } from '../../outbox/relay/mapping.ts';
import { OutboxTable } from '../../outbox/relay/outbox-table.ts';
import { openTable, requireOrder } from '../../outbox/relay/plan.ts';
import { installedVersion } from '../../outbox/sql/migrate.ts';
import { sql } from '../../outbox/sql/statement.ts';
import { Store } from '../../outbox/sql/store.ts';
import { loadExaminer } from './examiners.ts';

const SAMPLED_ROWS = 1000;

export async function* examineOutbox(options: Options, url: string): Examination {
  const pool = await openPool(url);
  const store = new Store(pool.adapter, options.schema);
  const aggregates: string[] = [];
  try {
    const isInstalled = (await installedVersion(store)) > 0;
    if (!isInstalled) {
      const remedy = 'The first run makes them, if its user may. For a migration, see "tailrace sql".';
      yield warning("Tailrace's own tables are not there yet.", remedy);
    }
    if (isInstalled || options.table !== undefined) {
      const reading = { ...options, orderBy: options.order_by };
      const table = isInstalled
        ? await openTable(store, reading)
        : new OutboxTable(store, await readMapping(store, options));
      requireOrder(table, reading);
      if (isInstalled || options.order_by === undefined) yield* examineIndexes(table);
      aggregates.push(...(await aggregatesIn(table)));
      if (options.relay === 'log') yield* examineLog(url, logContext(url, table.mapping, silentLogger));
    }
  } finally {
    await pool.close();
  }
  yield* examineBrokers(options, aggregates);
}

/** The log relay's slot, which is no stranger's. */
export async function outboxContext(options: Options, url: string): Promise<FlowContext> {
  const pool = await openPool(url);
  const table = await tableNameOf(new Store(pool.adapter, options.schema), options.table).finally(() => pool.close());
  return logContext(url, table, silentLogger);
}

/** Without an index, each poll reads the whole table. */
async function* examineIndexes({ store, mapping, order, name, table }: OutboxTable): Examination {
  const { dialect, run } = store;
  const isMysql = dialect.name === 'mysql';
  const indexes = await run<{ first: string; predicate: string | null }>(
    isMysql
      ? sql`SELECT ${dialect.text(sql`column_name`)} AS first, NULL AS predicate FROM information_schema.statistics
            WHERE table_schema = ${mapping.schema} AND table_name = ${mapping.name} AND seq_in_index = 1`
      : sql`SELECT (SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = indkey[0]) AS first,
              pg_get_expr(indpred, indrelid) AS predicate
            FROM pg_index WHERE indisvalid AND indrelid = to_regclass(${table.parts[0]!})`,
  );
  const marker = mapping.publishedAt?.name;
  const serves = indexes.some(({ first, predicate }) =>
    marker
      ? (first === marker && !predicate) ||
        (first === order.name && predicate?.includes(marker) && predicate.includes('IS NULL'))
      : first === order.name,
  );
  if (serves) return yield ok(`An index finds the pending rows of ${name}.`);

  const [column, published] = [dialect.quote(order.name), marker && dialect.quote(marker)];
  const statement = isMysql
    ? `ALTER TABLE ${table.parts[0]} ADD INDEX (${published ? `${published}, ` : ''}${column});`
    : `CREATE INDEX CONCURRENTLY ON ${table.parts[0]} (${column})${published ? ` WHERE ${published} IS NULL` : ''};`;
  yield warning(
    `No index finds the pending rows of ${name}, so each poll reads more as it grows.`,
    `Run: ${statement}`,
  );
}

async function aggregatesIn(table: OutboxTable): Promise<string[]> {
  const { dialect, run } = table.store;
  const rows = await run<{ name: string }>(sql`
    SELECT DISTINCT name FROM (
      SELECT ${dialect.text(table.column(table.mapping.aggregate))} AS name FROM ${table.table} LIMIT ${SAMPLED_ROWS}
    ) sample`);
  return rows.map(({ name }) => name);
}

async function* examineLog(url: string, context: FlowContext): Examination {
  yield* (await loadExaminer(url)).examineFlow({ url, insertsOnly: true }, context, {
    unsent: 'keep',
    needsVisible: false,
  });
}

/** The topics that exist, and those that the table's rows will need. */
async function* examineBrokers(options: Options, aggregates: readonly string[]): Examination {
  const { brokers } = options;
  if (!brokers)
    return yield fault('The relay has nowhere to send events.', 'Set outbox.brokers, as in [localhost:9092].');
  const kafka = { ...options, brokers };
  const cluster = new Cluster(kafka);
  try {
    const isOurs = topicPattern(kafka);
    const existing = [...(await cluster.topics()).keys()].filter((topic) => isOurs.test(topic));
    const topics = new Set([...existing, ...aggregates.map((aggregate) => topicOf(kafka, aggregate))]);
    if (topics.size > 0) yield* examineTopics(cluster, [...topics], options);
    else yield ok('Kafka answers. There are no topics to check yet.');
  } finally {
    cluster.close();
  }
}
