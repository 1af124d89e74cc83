// Every type and its edge values, copied and streamed to Kafka and to a sink in code. PostgreSQL is the judge.
import { beforeAll, expect, test } from 'vitest';
import { tailrace, type RowChange, type Tailrace } from '../../src/index.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { postgresDatabase, type PostgresDatabase, readTopic, temporaryFolder, uniqueName } from '../support/index.ts';
import { columnOf, CUSTOM_TYPES, EDGE_VALUES, edgeTable } from './postgres-types.ts';

const STREAMED = 100;
const edges = edgeTable('edges', EDGE_VALUES, (cell) =>
  cell.endsWith('ints') ? [] : [`array_fill(${cell}, '{1,2}')`, `array_fill(${cell}, '{1}', '{-5}')`],
);

/** SQL for the JSON that the cell `v` must become. */
function expectedJson(type: string) {
  if (/^(boolean|smallint|integer|bigint|real|double precision|ints)$/.test(type)) return 'to_jsonb(v)';
  if (type === 'oid') return 'to_jsonb(v::bigint)';
  if (type === 'bytea') return `to_jsonb(replace(encode(v, 'base64'), E'\\n', ''))`;
  if (!/^(date$|timestamp)/.test(type)) return `to_jsonb(format('%s', v))`;
  const year = 'extract(year from v)';
  const iso = `regexp_replace(replace(to_jsonb(v) #>> '{}', '+00:00', 'Z'), ' BC$', '')`;
  return `to_jsonb(case when not isfinite(v) or ${year} between 1 and 9999 then ${iso}
    else regexp_replace(${iso}, '^\\d+', to_char(${year} + (${year} < 0)::int, case when ${year} > 999999 then 'S0000000' else 'S000000' end)) end)`;
}

let db: PostgresDatabase;
let app: Tailrace;
const objects = new Map<unknown, RowChange['after']>();

beforeAll(async () => {
  const { brokers } = await sharedKafka();
  db = await postgresDatabase(`${CUSTOM_TYPES} ${edges.create} ${edges.insert(0)}
    alter table edges alter c_text set default 'a default';
    set timezone = 'UTC'; set intervalstyle = iso_8601; set lc_monetary = 'C'`);
  const name = uniqueName('edges');
  const write = async (changes: readonly RowChange[]) => changes.forEach(({ after }) => objects.set(after!.id, after));
  app = tailrace({
    name,
    source: { url: db.url, tables: ['edges'] },
    sinks: {
      events: { type: 'kafka', brokers },
      code: { type: 'custom', write, checkpoint: `${temporaryFolder()}/checkpoint` },
    },
  });
  await app.run({ once: true });
  await db.sql(edges.insert(STREAMED));
  await app.run({ once: true });
  const values = (await readTopic(brokers, `${name}.public.edges`)).map(({ value }) => value);
  await db.sql(
    `create temp table sent as select (after ->> 'id')::int id, after from unnest($1::jsonb[]) m, jsonb_extract_path(m, 'after') after`,
    [values],
  );
});

test.each(Object.keys(EDGE_VALUES))('%s and its arrays reach Kafka exactly, and NULL stays NULL', async (type) => {
  const column = columnOf(type);
  const rows = await db.sql(
    `select after -> '${column}' as sent, case when num_nulls(v) = 1 then 'null' else ${expectedJson(type)} end as expected,
       after -> '${column}_array' as list
     from (select id, ${column} v from edges) cells left join sent using (id) order by id`,
  );
  expect(rows).toHaveLength(2 * edges.count);
  expect(rows.map(({ sent }) => sent)).toEqual(rows.map(({ expected }) => expected));
  if (/^(date$|timestamp|smallint|integer)/.test(type)) {
    const inCode = rows.slice(0, edges.count).map((_, id) => JSON.stringify(objects.get(id)![column]));
    expect(inCode).toEqual(rows.slice(0, edges.count).map(({ expected }) => expected));
  }
  if (type === 'int2vector') return;

  const items = rows.slice(0, EDGE_VALUES[type]!.length).map(({ expected }) => expected);
  const last = items.at(-1);
  const lists =
    type === 'ints'
      ? ['["{1,NULL}", "{}", null]', '[]']
      : [`[${items.join(', ')}, null]`, '[]', `[[${last}, ${last}]]`, `{"values": [${last}], "lower_bounds": [-5]}`];
  for (const first of [0, edges.count]) {
    expect(rows.slice(first, first + lists.length + 1).map(({ list }) => list)).toEqual([...lists, 'null']);
  }
});

test('the topic reads back as the very cells of the table', async () => {
  const { events } = await app.verify('events');
  expect(events).toMatchObject({ tables: [{ rows: 2 * edges.count, missing: 0, stale: 0, surplus: 0 }] });
});

test('code gets exact JavaScript values, copied and streamed alike', () => {
  for (let id = 0; id < edges.count; id++) expect({ ...objects.get(id + STREAMED), id }).toEqual(objects.get(id));
  expect(objects.get(2)).toMatchObject({
    c_boolean: null,
    c_smallint: 32767,
    c_bigint: 9007199254740993n,
    c_numeric: '100',
    c_bytea: Buffer.from([0xfb, 0xff]),
    c_timestamptz: '1969-12-31T23:59:59.999999Z',
    c_bigint_array: [[9007199254740993n, 9007199254740993n]],
  });
  expect(objects.get(1)).toMatchObject({ c_real: -0, c_jsonb: '{"t": "é\\"", "big": 12345678901234567890.123456789}' });
  expect(objects.get(3)!.c_boolean_array).toHaveProperty('lowerBounds', [-5]);
});
