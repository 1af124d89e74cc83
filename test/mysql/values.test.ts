import fc from 'fast-check';
import { expect, test } from 'vitest';
import { keyOf } from '../../src/change/key.ts';
import { type MysqlDatabase, mysqlDatabase, postgresDatabase } from '../support/index.ts';
import { onBothServers } from './flavours.ts';
import { cells, follow } from './follow.ts';
import { edgeValues, insertColumns, randomJson, randomValues } from './sample-values.ts';

const SEED = 20_270_102;

/** Puts each list of literals in a column of its type. Returns each column's texts, once copy and stream agree on them. */
async function roundTrip(db: MysqlDatabase, columns: [type: string, literals: string[]][]) {
  const { create, insert } = insertColumns('t', columns);
  await db.sql(`set sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+05:30'; ${create}`);
  const reader = await follow(db.url);
  const table = reader.table('t');
  await db.sql(insert);
  const { changes, news } = await reader.drain();
  expect(news).toEqual([]);
  const copied = (await reader.copy('t')).map(cells);
  const texts = columns.map(([type, literals], at) => {
    const streamed = literals.map((_, row) => changes[row]!.after!.text(at + 1));
    expect(streamed, type).toEqual(literals.map((_, row) => copied[row]![at + 1]));
    return streamed;
  });
  return { texts, table };
}

onBothServers(({ database, isMysql }) => {
  test('edge values of every type have their canonical text, in the copy and in the stream', async () => {
    const edges = edgeValues(isMysql);
    const { texts, table } = await roundTrip(
      await database(),
      edges.map(({ type, values }) => [type, values.map(([literal]) => literal)]),
    );
    edges.forEach(({ type, kind, values }, at) => {
      expect(texts[at], type).toEqual(values.map(([, text]) => text));
      expect(table.columns[at + 1]!.type.kind, type).toBe(kind);
    });
  });

  test('a negative zero keeps its sign if queries show it', async () => {
    const literals = ['-0e0', '-1e-60 * 1e-300', '0'];
    const { texts } = await roundTrip(await database(), [
      ['float', ['-0e0', '-1e-60', '0']],
      ['double', literals],
    ]);
    const zeros = isMysql ? ['-0', '-0', '0'] : ['0', '0', '0'];
    expect(texts).toEqual([zeros, zeros]);
  });

  test('random values of every type are streamed as the server prints them', async () => {
    const columns = randomValues(isMysql).map(([type, values]): [string, string[]] => [
      type,
      fc.sample(values, { seed: SEED, numRuns: 300 }),
    ]);
    const { texts } = await roundTrip(await database(), columns);
    for (const column of texts) expect(new Set(column).size).toBeGreaterThan(1);
  });

  test('text in every character set is streamed as the server converts it', async () => {
    const db = await database();
    const charsets = await db.sql(
      "select character_set_name as name from information_schema.character_sets where character_set_name <> 'binary'",
    );
    const letter = fc.oneof(
      ...[
        [0x20, 0x17f],
        [0x370, 0x6ff],
        [0xe00, 0xe5b],
        [0x2010, 0x2122],
        [0x3041, 0x30ff],
        [0x4e00, 0x9fa5],
      ].map(([min, max]) => fc.integer({ min, max })),
      fc.constantFrom(0xac00, 0xfeff, 0xff76, 0x1f600),
    );
    const samples = fc
      .sample(fc.array(letter, { minLength: 20, maxLength: 40 }), { seed: SEED, numRuns: 30 })
      .map((points) => `_utf8mb4 x'${Buffer.from(String.fromCodePoint(...points)).toString('hex')}'`);
    const { texts } = await roundTrip(
      db,
      charsets.map(({ name }) => [
        `text character set ${name}`,
        samples.map((text) => `convert(${text} using ${name})`),
      ]),
    );
    expect(texts.length).toBeGreaterThan(35);
  });

  test('a key of any type is copied in chunks with no row lost, and is found again', async () => {
    const db = await database();
    const keys = [
      ...edgeValues(isMysql).filter(({ type }) => !/text|blob|json|geometry|point|compressed/.test(type)),
      { type: 'varchar(9) collate utf8mb4_general_ci', values: [["'a'"], ["'B'"], ["'c'"], ["'É'"], ["'f\\\\'"]] },
    ];
    await db.sql(`set sql_mode = 'ALLOW_INVALID_DATES'`);
    for (const [at, { type, values }] of keys.entries()) {
      const rows = values
        .filter(([literal]) => literal !== 'null')
        .flatMap(([literal]) => [`(${literal}, 1)`, `(${literal}, 2)`]);
      await db.sql(
        `create table k${at} (a ${type.replace(' null', '')}, b int, primary key (a ${at % 2 ? 'desc' : ''}, b)); insert ignore into k${at} values ${rows.join()}`,
      );
    }
    const reader = await follow(db.url);
    for (const [at, { type }] of keys.entries()) {
      const table = reader.table(`k${at}`);
      const whole = (await reader.copy(table.name)).map((row) => keyOf(table, row));
      expect(String(whole.length)).toBe(await db.value(`select count(*) from k${at}`));
      expect(
        (await reader.copy(table.name, 1)).map((row) => keyOf(table, row)),
        type,
      ).toEqual(whole);
      const { rows } = await reader.database.lookUp(table, whole, 1 << 20);
      expect(rows.map((row) => keyOf(table, row)).sort(), type).toEqual(whole.sort());
    }
  });

  test('a value larger than one packet arrives whole', async () => {
    const db = await database('create table t (id int primary key, a longtext, b longtext)');
    const reader = await follow(db.url);
    await db.sql(`insert into t values (1, repeat('ab', 4500000), repeat('é', 4500000))`);
    const expected = ['1', 'ab'.repeat(4_500_000), 'é'.repeat(4_500_000)].join();
    expect(cells((await reader.drain()).changes[0]!.after)!.join() === expected).toBe(true);
    expect(cells((await reader.copy('t'))[0])!.join() === expected).toBe(true);
  });
});

test('floats, times and timestamps have the very text that PostgreSQL prints', async () => {
  const types = { float: 'real', double: 'float8', 'time(6)': 'interval', 'timestamp(6) null': 'timestamptz' };
  const columns = randomValues(true).filter(([type]) => type in types);
  const { texts } = await roundTrip(
    await mysqlDatabase(),
    columns.map(([type, values]) => [type, fc.sample(values, { seed: SEED + 1, numRuns: 3000 })]),
  );
  const { sql } = await postgresDatabase("set intervalstyle = iso_8601; set timezone = 'UTC'");
  for (const [at, [type]] of columns.entries()) {
    const valid = texts[at]!.filter((text) => !text!.startsWith('0000'));
    const rows = await sql(`select unnest($1::text[])::${types[type as keyof typeof types]} as text`, [valid]);
    expect(rows.map(({ text }) => text)).toEqual(valid);
  }
});

test('edits that MySQL logs in place of a JSON document are applied to it', async () => {
  const db = await mysqlDatabase('create table t (id int primary key, plain json, doc json)');
  const reader = await follow(db.url);
  const start = `{"pad": "${'x'.repeat(2000)}", "a b": [1, 2.0, {"é": "long enough"}, 4], "n": {"k": "some text", "z": 1}}`;
  await db.sql(`set binlog_row_value_options = PARTIAL_JSON; insert into t values (1, '[]', ?)`, [start]);
  const edits = [
    `json_set(doc, '$."a b"[2]."é"', 'short', '$.n.k', 1.50)`,
    `json_remove(doc, '$."a b"[0]', '$.n.z')`,
    `json_replace(doc, '$."a b"[last]', 7, '$."a b"[last - 1]', null)`,
    ...fc
      .sample(randomJson, { seed: SEED, numRuns: 40 })
      .map((json) => `json_set(doc, '$.pad', cast(${json} as json))`),
    `json_set(doc, '$.n.aa', 1, '$."a b"[9]', true)`,
  ];
  const expected = [];
  for (const edit of edits) {
    await db.sql(`update t set doc = ${edit}, plain = json_array(rand())`);
    expected.push(await db.value('select doc from t'));
  }
  const { changes, stale } = await reader.drain();
  expect(changes.slice(1).map(({ after }) => after!.text(2))).toEqual(expected);
  expect(stale).toEqual([]);
});
