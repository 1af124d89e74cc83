// Real Debezium is the judge. The tests share one Connect worker, which is slow to start.
import { beforeAll, describe, expect, test } from 'vitest';
import { tailrace as library } from '../../src/index.ts';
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

/** Reads a connector's topics to their end, into a replica. */
function relay(prefix: string, url: string, tables: string[]) {
  const source = { url: `kafka://${brokers[0]}`, tables };
  const log = { info() {}, warn() {}, error() {} };
  return library({ name: prefix, source, sinks: { copy: { type: 'postgres', url, schema: 'public' } } }, { log }).run({
    once: true,
  });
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
    await Promise.all(runs.map(({ prefix, config }) => connect.addConnector(prefix, config)));
    for (const { prefix, has } of runs) {
      const isStreaming = async () =>
        (await db.sql(`select from pg_replication_slots where slot_name = '${prefix}' and active`)).length > 0;
      await whileRunning(prefix, kind === 'postgres' ? isStreaming : has(1));
    }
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

  test("a Kafka source fills a replica from Debezium's own topics, exactly wherever its encoding loses nothing", async () => {
    const replica = await postgresDatabase();
    await relay(prefixes.get(chosen[0]![0])!, replica.url, ['*.orders', '*.edges']);
    const exact =
      kind === 'postgres'
        ? /^c_(boolean|smallint|integer|bigint|real|double_precision|numeric_30_0_|text|bytea|date|time|timestamp|timestamptz|uuid|jsonb)(_array)?$/
        : /^c_((tiny|small|medium|big)?int(_unsigned)?|decimal.*|(var)?char.*|text|enum.*|set.*|year)$/;
    const names = Object.keys((await replica.sql('select * from edges'))[0]!).filter((name) => exact.test(name));
    expect(names.length).toBeGreaterThan(15);
    for (const query of ['select * from orders order by id', `select id, ${names.join()} from edges order by id`]) {
      expect(await replica.sql(query)).toEqual(await db.sql(query));
    }
  });

  if (kind !== 'postgres') return;
  test('a Kafka source refuses topics with no schemas, and says why', async () => {
    const replica = await postgresDatabase();
    await expect(relay(prefixes.get('nanoseconds, with no schemas')!, replica.url, ['orders'])).rejects.toThrow(
      /has no schema, so nothing tells a date/,
    );
  });
});

test("Debezium's TOAST placeholders overwrite nothing in a replica", async () => {
  const many = (value: string) => `array(select ${value} from generate_series(1, 900) n)`;
  const values = Object.entries({
    text: `repeat('x', 5000)`,
    jsonb: `to_jsonb(${many('n')})`,
    hstore: `hstore('a', repeat('x', 5000))`,
    bytea: `repeat('x', 5000)::bytea`,
    'text[]': many('n::text'),
    'bytea[]': many('int4send(n)'),
    'int[]': many('n'),
    'bigint[]': many('n'),
    'date[]': many(`date '2020-01-01' + n`),
    'uuid[]': many(`md5(n::text)::uuid`),
  });
  const db = await postgresDatabase(`create extension hstore;
    create table t (id int primary key, n int, ${values.map(([type], at) => `c${at} ${type}`).join()});
    alter table t ${values.map((_, at) => `alter c${at} set storage external`).join()};
    insert into t values (1, 0, ${values.map(([, value]) => value).join()})`);
  const { prefix, config } = connectorOf('postgres', db.url);
  const replica = await postgresDatabase();
  const relayed = async (count: number) => {
    const records = () => readTopic(brokers, `${prefix}.public.t`).catch(() => []);
    await whileRunning(prefix, async () => (await records()).length === count);
    await relay(prefix, replica.url, ['t']);
    return (await replica.sql('select * from t'))[0]!;
  };
  await connect.addConnector(prefix, config);
  const copied = await relayed(1);
  await db.sql('update t set n = 1');
  const updated = await relayed(2);
  await connect.removeConnector(prefix);
  expect(Object.keys(updated).filter((name) => updated[name] !== copied[name])).toEqual(['n']);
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

      const status = JSON.parse((await tailrace(['status', '--json'], imported.stdout, options)).stdout);
      const position = JSON.parse(status.sinks[0].positions.log);
      const [{ partition, offset: old }] = offsets.offsets;
      const lsn = Number(position.lsn);
      const offset =
        kind === 'postgres'
          ? { lsn, lsn_proc: lsn, lsn_commit: lsn }
          : { file: old.file, pos: old.pos, gtids: position.gtids };
      await connect.rest('PATCH', `/connectors/${prefix}/offsets`, { offsets: [{ partition, offset }] });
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
