// Real Debezium is the judge. The tests share one Connect worker, which is slow to start.
import { beforeAll, describe, expect, test } from 'vitest';
import { debeziumReader } from '../../src/formats/debezium/read-message.ts';
import { connectorConfig, type ConnectorKind, type Properties, startDebezium } from '../servers/debezium.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { sharedMariadb } from '../servers/mariadb.ts';
import {
  eventually,
  mysqlDatabase,
  owned,
  postgresDatabase,
  readTopic,
  startTailrace,
  tailrace,
  uniqueName,
} from '../support/index.ts';
import { CONNECTORS } from './connectors.ts';
import { comparable, connectFiles, firstDifference, listTopics, OURS, standIn } from './differential.ts';
import { binlogScript, POSTGRES } from './scripts.ts';

let brokers: string[];
let connect: Awaited<ReturnType<typeof startDebezium>>;
beforeAll(async () => {
  ({ brokers } = await sharedKafka());
  connect = await owned(startDebezium({ brokers }));
});

const databaseOf = async (kind: ConnectorKind, schema: string) =>
  kind === 'postgres'
    ? postgresDatabase(schema)
    : mysqlDatabase(schema, kind === 'mariadb' ? await sharedMariadb() : undefined);

function connectorOf(kind: ConnectorKind, url: string, properties: Properties = {}) {
  const prefix = uniqueName('dbz');
  const own = JSON.parse(JSON.stringify(properties).replaceAll('PREFIX', prefix));
  const config: Properties = {
    ...connectorConfig(kind, url, prefix, brokers),
    'poll.interval.ms': 50,
    ...(kind === 'postgres' && { 'publication.autocreate.mode': 'filtered' }),
    'topic.creation.default.partitions': 3,
    'topic.creation.default.replication.factor': 1,
    ...own,
  };
  return { prefix, config };
}

/** Waits for `check`, but not for a connector that has failed. */
async function whileRunning(name: string, check: () => Promise<boolean>) {
  const outcome = await eventually(
    async () => (await connect.rest('GET', `/connectors/${name}/status`)).tasks[0]?.trace ?? check(),
  );
  expect(outcome).toBe(true);
}

describe.each(['postgres', 'mysql', 'mariadb'] as const)('the bytes on %s', (kind) => {
  const script = kind === 'postgres' ? POSTGRES : binlogScript(kind === 'mariadb');
  const chosen = Object.entries(CONNECTORS).filter(([, [its]]) => its === kind);
  const prefixes = new Map<string, string>();
  let topics: string[];
  let db: Awaited<ReturnType<typeof databaseOf>>;

  beforeAll(async () => {
    db = await databaseOf(kind, script.before);
    const runs = await Promise.all(
      chosen.map(async ([title, [, properties]]) => {
        const { prefix, config } = connectorOf(kind, db.url, properties);
        prefixes.set(title, prefix);
        const app = await standIn(config, brokers);
        await app.run({ once: true });
        const last = [prefix, kind === 'postgres' ? 'public' : db.name, 'zz'].join(
          `${config['topic.delimiter'] ?? '.'}`,
        );
        const has = (id: number) => async () =>
          (await readTopic(brokers, last).catch(() => [])).some(({ key }) =>
            new RegExp(`(^|[:=])${id}\\b(?!,)`).test(key!),
          );
        return { prefix, config, app, has };
      }),
    );
    await Promise.all(
      runs.map(async ({ prefix, config, has }) => {
        await connect.addConnector(prefix, config);
        const isStreaming = async () =>
          (await db.sql(`select from pg_replication_slots where slot_name = '${prefix}' and active`)).length > 0;
        await whileRunning(prefix, kind === 'postgres' ? isStreaming : has(1));
      }),
    );
    for (const statement of script.during) await db.sql(statement);
    for (const { prefix, has } of runs) await whileRunning(prefix, has(2));
    await Promise.all(runs.map(({ prefix }) => connect.removeConnector(prefix)));
    for (const { app, prefix, config } of runs) {
      await app.run({ once: true });
      if (!config['heartbeat.interval.ms']) continue;
      const stop = new AbortController();
      const running = app.run({ signal: stop.signal });
      await eventually(async () => (await readTopic(brokers, `${OURS}__debezium-heartbeat.${prefix}`)).length > 0);
      stop.abort();
      await running;
    }
    topics = await listTopics(brokers);
  });

  test.each(chosen.map(([title]) => title))('%s', async (title) => {
    const prefix = prefixes.get(title)!;
    // We write no schema changes or history, and Debezium no checkpoint.
    const isCompared = (topic: string) =>
      topic.includes(prefix) && !topic.endsWith('history') && topic !== prefix && !topic.includes('tailrace');
    const names = new Set(topics.map((topic) => topic.replace(OURS, '')).filter(isCompared));
    const lines = async (topic: string) => {
      const all = topics.includes(topic) ? comparable(await readTopic(brokers, topic)) : [];
      return topic.includes('heartbeat') ? [...new Set(all.map((line) => line.replace(/\d{13}/, '_')))] : all;
    };
    let count = 0;
    for (const name of names) {
      const [ours, theirs] = await Promise.all([lines(OURS + name), lines(name)]);
      expect.soft(firstDifference(ours, theirs), name).toBeUndefined();
      count += theirs.length;
    }
    expect(count).toBeGreaterThan(5);
  });

  if (kind !== 'postgres') return;
  test("Debezium's own topic reads back as the table's cells, wherever its encoding loses nothing", async () => {
    const exact =
      /^c_(boolean|smallint|integer|bigint|real|double_precision|numeric_30_0_|text|bytea|date|time|timestamp|timestamptz|uuid|jsonb)(_array)?$/;
    const read = debeziumReader();
    const records = await readTopic(brokers, `${prefixes.get('PostgreSQL with the defaults')}.public.edges`);
    const cells = records.map(({ key, value }) => {
      const { table, after } = read(Buffer.from(key!), Buffer.from(value!))!;
      const named = table.columns.map(({ name }, at) => [name, after!.text(at)] as const);
      return Object.fromEntries(named.filter(([name]) => name === 'id' || exact.test(name)));
    });
    const names = Object.keys(cells[0]!);
    expect(names.length).toBeGreaterThan(25);
    const rows = await db.sql(`set timezone = 'UTC'; select ${names.join()} from edges order by id`);
    expect(cells.sort((one, other) => Number(one.id) - Number(other.id))).toEqual(rows);
  });
});

test.each(['postgres', 'mysql', 'mariadb'] as const)(
  'on %s, Tailrace takes over and hands back under live writes',
  async (kind) => {
    // Debezium's publication sends a partition under its own name.
    const partition =
      'create table root (id int primary key) partition by range (id); create table t partition of root default';
    const table = kind === 'postgres' ? partition : 'create table t (id int primary key)';
    const db = await databaseOf(kind, `${table}; insert into t values (0)`);
    const { prefix, config } = connectorOf(kind, db.url, {
      'topic.creation.default.partitions': 1,
      ...(kind === 'postgres' && { 'publication.autocreate.mode': 'all_tables' }),
    });
    const events = async () =>
      (await readTopic(brokers, `${prefix}.${kind === 'postgres' ? 'public' : db.name}.t`)).map(
        ({ value }) => JSON.parse(value!).payload,
      );
    let written = 0;
    const writer = await db.session();
    const done = new AbortController();
    const writing = (async () => {
      while (!done.signal.aborted)
        await writer
          .sql(`insert into t values (${written + 1}); select ${kind === 'postgres' ? 'pg_' : ''}sleep(0.02)`)
          .then(() => written++);
    })();
    const passes = (id: number) => async () =>
      (await events().catch(() => [])).some(({ op, after }) => op === 'c' && after.id >= id);
    const state = async () => await connect.rest('GET', `/connectors/${prefix}/status`);

    try {
      await connect.addConnector(prefix, config);
      await whileRunning(prefix, passes(0));
      await whileRunning(prefix, passes(written + 3));
      await connect.rest('PUT', `/connectors/${prefix}/stop`);
      await eventually(async () => (await state()).tasks.length === 0);
      const offsets = await connect.rest('GET', `/connectors/${prefix}/offsets`);
      const files = connectFiles(config, brokers, offsets);
      const imported = await tailrace([
        'import',
        files.connector,
        '--worker',
        files.worker,
        '--offsets',
        files.offsets!,
      ]);
      expect(imported).toMatchObject({ code: 0, stderr: '' });

      const options = { env: { DATABASE_PASSWORD: `${config['database.password']}` } };
      const ours = startTailrace(['run'], imported.stdout, options);
      await eventually(
        async () =>
          !ours.running() || (await events()).filter(({ source }) => source.version.endsWith('Tailrace')).length > 20,
      );
      expect(await ours.stop()).toMatchObject({ code: 0 });

      if (kind !== 'postgres') {
        const status = JSON.parse((await tailrace(['status', '--json'], imported.stdout, options)).stdout);
        const { gtids } = JSON.parse(status.sinks[0].positions.log);
        const [{ partition, offset }] = offsets.offsets;
        await connect.rest('PATCH', `/connectors/${prefix}/offsets`, {
          offsets: [{ partition, offset: { file: offset.file, pos: offset.pos, gtids } }],
        });
      }
      await connect.rest('PUT', `/connectors/${prefix}/resume`);
      await whileRunning(prefix, passes(written + 3));
    } finally {
      done.abort();
      await writing;
    }
    await whileRunning(prefix, passes(written));
    await connect.removeConnector(prefix);

    const all = await events();
    const streamed = all.filter(({ op }) => op === 'c');
    const isOurs = ({ source }: { source: { version: string } }) => source.version.endsWith('Tailrace');
    expect([...new Set(all.map(({ after }) => after.id))].sort((a, b) => a - b)).toEqual(
      Array.from({ length: written + 1 }, (_, id) => id),
    );
    expect(all.filter(isOurs).map(({ op }) => op)).toContain('c');
    expect(all.filter((event) => isOurs(event) && event.op !== 'c')).toEqual([]);
    expect(isOurs(all.at(-1))).toBe(false);
    // Each handover may repeat the transaction that was under way.
    expect(streamed.length - new Set(streamed.map(({ after }) => after.id)).size).toBeLessThanOrEqual(2);
  },
);
