// PostgreSQL makes random values, and says what each encoding of them must be.
import { beforeAll, describe, expect, test } from 'vitest';
import type { ColumnType } from '../../src/change/table.ts';
import { debeziumReader } from '../../src/formats/debezium/read-message.ts';
import { createDecoder } from '../../src/formats/messages/decoder.ts';
import { postgresDatabase, type PostgresDatabase } from '../support/index.ts';
import { changeOf, encode, INTEGER, tableOf } from './messages.ts';

const COUNT = 300;
const spread = (digits: number) => `(random() - 0.5) * 10 ^ (random() * ${digits})`;
const moment = `timestamp '1970-01-01' + interval '1 day' * trunc(greatest(${spread(8)}, -2e6)) + interval '1 day' * random()`;
const characters = `(select string_agg(chr((array[1 + random() * 126, 128 + random() * 9000, 128512])[1 + random() ^ 4 * 2]::int), '')
  from generate_series(0, (random() * 40)::int + 0 * n))`;
const asNumber = (sql: string) => `(json #>> '{}')::numeric = ${sql}`;
// PostgreSQL reads ISO 8601 only with the years of our era.
const isoText = `regexp_replace(json #>> '{}', '^[+-]?\\d+', lpad(abs(year - (year < 1)::int)::text, 7, '0')) || case when year < 1 then ' BC' else '' end`;

interface Case {
  type: ColumnType;
  value: string;
  /** SQL that is true if `json` is right for `v`. */
  plain: string;
  debezium?: string;
  /** The modes in which Debezium's encoding loses nothing. */
  modes?: object[];
}

const CASES: Record<string, Case> = {
  bigint: { type: INTEGER, value: spread(19), plain: 'json = to_jsonb(v)', debezium: 'json = to_jsonb(v)' },
  real: {
    type: { kind: 'float', bits: 32 },
    value: `${spread(30)} / 1e15`,
    plain: `json::text::real = v`,
    debezium: `json::text::real = v`,
  },
  float8: {
    type: { kind: 'float', bits: 64 },
    value: `${spread(40)} / 1e20`,
    plain: `json::text::float8 = v`,
    debezium: `json::text::float8 = v`,
  },
  'numeric(40,3)': {
    type: { kind: 'decimal', precision: 40, scale: 3 },
    value: `(${spread(30)})::numeric / 1000`,
    plain: 'json = to_jsonb(v::text)',
    debezium: `v * 1000 = (select sum((get_byte(b, i) - (i = 0 and get_byte(b, 0) > 127)::int * 256) * 256::numeric ^ (length(b) - 1 - i))
      from decode(json #>> '{}', 'base64') b, generate_series(0, length(b) - 1) i)`,
    modes: [{}, { numeric_decimals: ['value'] }, { decimals: 'string' }],
  },
  numeric: {
    type: { kind: 'decimal' },
    value: `trim_scale((${spread(40)} / 1e20)::numeric)`,
    plain: 'json = to_jsonb(v::text)',
  },
  text: { type: { kind: 'text' }, value: characters, plain: 'json = to_jsonb(v)', debezium: 'json = to_jsonb(v)' },
  bytea: {
    type: { kind: 'bytes' },
    value: `convert_to(${characters}, 'utf8')`,
    plain: `decode(json #>> '{}', 'base64') = v`,
  },
  date: {
    type: { kind: 'date' },
    value: moment,
    plain: `(${isoText})::date = v`,
    debezium: asNumber(`v - '1970-01-01'`),
    modes: [{}, { times: 'isostring' }],
  },
  time: {
    type: { kind: 'time' },
    value: moment,
    plain: 'json = to_jsonb(v)',
    debezium: asNumber('extract(epoch from v) * 1e6'),
    modes: [{}, { times: 'isostring' }, { times: 'nanoseconds' }],
  },
  timestamp: {
    type: { kind: 'timestamp' },
    value: moment,
    plain: `(${isoText})::timestamp = v`,
    debezium: asNumber('extract(epoch from v) * 1e6'),
    modes: [{}, { times: 'isostring' }],
  },
  timestamptz: {
    type: { kind: 'timestamptz' },
    value: moment,
    plain: `(${isoText})::timestamptz = v`,
    debezium: `(${isoText})::timestamptz = v`,
  },
  interval: {
    type: { kind: 'interval' },
    value: `make_interval(months => (${spread(3)})::int, days => (${spread(2)})::int, secs => ${spread(6)})`,
    plain: `(json #>> '{}')::interval = v`,
    modes: [{ intervals: 'string' }],
  },
  'text[]': {
    type: { kind: 'array', element: { kind: 'text' }, delimiter: ',' },
    value: `array[${characters}, null, 'null', '', chr(1 + (random() * 126)::int)]`,
    plain: 'json = to_jsonb(v)',
    debezium: 'json = to_jsonb(v)',
  },
  'bigint[]': {
    type: { kind: 'array', element: INTEGER, delimiter: ',' },
    value: `array_fill(${spread(19)}, array[1 + n % 3, 2], array[n % 4 - 1, 1])`,
    plain: `json = case array_lower(v, 1) when 1 then to_jsonb(v)
      else jsonb_build_object('lower_bounds', array[array_lower(v, 1), 1], 'values', v) end`,
    modes: [],
  },
};

let db: PostgresDatabase;
beforeAll(async () => {
  db = await postgresDatabase(`set timezone = 'UTC'; set intervalstyle = iso_8601`);
});

describe.each(Object.entries(CASES))('%s', (sqlType, { type, value, plain, debezium, modes = [{}] }) => {
  const table = tableOf({ id: INTEGER, v: type });
  let cells: string[];
  beforeAll(async () => {
    const rows = await db.sql(
      `select setseed(0.5); select (${value})::${sqlType} v from generate_series(1, ${COUNT}) n`,
    );
    cells = rows.map(({ v }) => v!);
  });
  const messages = (options?: object) =>
    encode(
      cells.map((cell) => changeOf(table, undefined, ['1', cell])),
      options,
    );

  async function expectRight(options: object, path: string, condition: string) {
    const [verdict] = await db.sql(
      `select count(*) filter (where ${condition}) as right, min(message) filter (where (${condition}) is not true) as wrong
       from unnest($1::text[], $2::text[]) given (cell, message),
         lateral (select cell::${sqlType} v, message::jsonb #> '{${path}}' json) pair,
         lateral (select substring(json #>> '{}' from '^[+-]?\\d{1,7}')::int as year) date`,
      [cells, messages(options).map((message) => String(message.value))],
    );
    expect(verdict).toEqual({ right: `${COUNT}`, wrong: null });
  }

  test('plain JSON means the same value, and reads back as the same text', async () => {
    await expectRight({}, 'after,v', plain);
    const decoder = createDecoder(table);
    expect(messages().map((message) => decoder.value(message.value!).after!.text(1))).toEqual(cells);
  });

  test.runIf(modes.length > 0)("Debezium's encodings mean the same value, and read back as the same text", async () => {
    if (debezium) await expectRight({ debezium: {} }, 'payload,after,v', debezium);
    for (const mode of modes) {
      const read = debeziumReader();
      const texts = messages({ debezium: mode }).map((message) => read(message.key, message.value!)!.after!.text(1));
      expect(texts).toEqual(cells);
    }
  });
});
