// Drives the warehouse through the sink contract itself, for what a source cannot be made to do on cue.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Cell } from '../../src/change/row.ts';
import type { Claim } from '../../src/change/sink.ts';
import type { ColumnType, Table } from '../../src/change/table.ts';
import { cleanUp, postgresDatabase } from '../support/index.ts';
import { bareSink, column, deliver, items, state } from './contract-fencing.ts';
import { warehouse } from './warehouse-target.ts';

async function owned(options = {}) {
  const db = await warehouse();
  const sink = await bareSink('shop', { ...db.sink, ...options });
  const claim = async (table = items) => {
    const claimed = await sink.claim(['log']);
    cleanUp(() => claimed.release());
    return Object.assign(claimed, { target: await claimed.prepare(table, undefined) });
  };
  return { db, sink, claim };
}

const tableOf = (...types: ColumnType[]): Table => ({
  ...items,
  columns: [items.columns[0]!, ...types.map((type, at) => column(`c${at}`, type, type.kind))],
});

const put = (claim: Claim, table: Table, rows: Cell[][]) =>
  deliver(
    claim,
    rows.map((row) => state('read', row, table)),
    'somewhere',
  );

async function held(claim: Claim, table: Table) {
  const rows: Cell[][] = [];
  for await (const changes of claim.readBack!(table)) {
    for (const { after } of changes) rows.push(table.columns.map((_, at) => after!.text(at)));
  }
  return rows.toSorted(([a], [b]) => Number(a) - Number(b));
}

const EDGES: [ColumnType, string, ...string[]][] = [
  [{ kind: 'boolean' }, 'Bool', 't', 'f'],
  [{ kind: 'integer', bits: 8 }, 'Int8', '-128', '127'],
  [{ kind: 'integer', bits: 64 }, 'Int64', '-9223372036854775808', '9223372036854775807'],
  [{ kind: 'integer', bits: 64, unsigned: true }, 'UInt64', '0', '18446744073709551615'],
  [{ kind: 'float', bits: 32 }, 'Float32', '3.4028235e+38', '1e-45', 'NaN', '-Infinity', '-0'],
  [{ kind: 'float', bits: 64 }, 'Float64', '1.7976931348623157e+308', '5e-324', 'Infinity', '9.999999999999999e+22'],
  [{ kind: 'decimal', precision: 12, scale: 2 }, 'Decimal(12, 2)', '-9999999999.99', '0.00', '-0.10'],
  [{ kind: 'decimal', precision: 76, scale: 38 }, 'Decimal(76, 38)', `${'9'.repeat(38)}.${'9'.repeat(38)}`],
  [{ kind: 'decimal', precision: 77, scale: 0 }, 'String', '9'.repeat(77)],
  [{ kind: 'decimal' }, 'String', '1.500', 'NaN'],
  [{ kind: 'bytes' }, 'String', '\\x', '\\x00ff5c4e090a'],
  [{ kind: 'date' }, 'Date32', '1900-01-01', '2299-12-31', '2024-02-29'],
  [
    { kind: 'timestamp' },
    `DateTime64(6, 'UTC')`,
    '1900-01-01 00:00:00',
    '1969-12-31 23:59:59.5',
    '2020-10-10 10:10:10',
  ],
  [{ kind: 'timestamptz' }, `DateTime64(6, 'UTC')`, '2299-12-31 23:59:59.999999+00', '1970-01-01 00:00:00.000001+00'],
  [{ kind: 'uuid' }, 'UUID', 'ffffffff-ffff-ffff-ffff-ffffffffffff', '00000000-0000-0000-0000-000000000000'],
  [{ kind: 'text' }, 'String', '', '\\N', `\0\b\f\v\t\n\r'"\\é😀`, 'NULL', 'ᴺᵁᴸᴸ'],
  [{ kind: 'json' }, 'String', '{"a": 12345678901234567890.0}'],
  [{ kind: 'array', element: { kind: 'text' }, delimiter: ',' }, 'String', '[0:1]={"a b",NULL}'],
];

test('the values at the edges of each type read back exactly', async () => {
  const { db, claim } = await owned();
  const table = tableOf(...EDGES.map(([type]) => type));
  const rows = [0, 1, 2, 3, 4, 5].map((id) => [`${id}`, ...EDGES.map(([, , ...values]) => values[id] ?? null)]);
  const owner = await claim(table);
  await put(owner, table, rows);
  expect(await held(owner, table)).toEqual(rows);
  expect(Object.values(await db.types('items')).slice(1)).toEqual(EDGES.map(([, type]) => `Nullable(${type})`));
  expect(await db.select('select length(c10) as n, c17 is null as none from db.items where id = 1')).toEqual([
    { n: '6', none: 1 },
  ]);
});

test('floats read back as PostgreSQL prints them', async () => {
  const pair = fc.tuple(
    fc.oneof(fc.float(), fc.integer().map(Math.fround)),
    fc.oneof(fc.double(), fc.bigInt(0n, 10n ** 19n).map(Number)),
  );
  const pairs = fc.sample(pair, { seed: 6, numRuns: 5000 });
  const printed = await (
    await postgresDatabase()
  ).sql('select n, a, b from unnest($1::float4[], $2::float8[]) with ordinality u (a, b, n)', [
    pairs.map(([a]) => a),
    pairs.map(([, b]) => b),
  ]);
  const table = tableOf({ kind: 'float', bits: 32 }, { kind: 'float', bits: 64 });
  const owner = await (await owned()).claim(table);
  await put(owner, table, printed.map(Object.values));
  expect(await held(owner, table)).toEqual(printed.map(Object.values));
});

test('a column that meets a value past its type becomes text, and asks for a copy', async () => {
  const misfits: [ColumnType, string][] = [
    ...[
      '1899-12-31',
      '2300-01-01',
      '2000-01-01 BC',
      '20000-01-01',
      'infinity',
      '-infinity',
      '2024-00-15',
      '2023-02-29',
    ].map((text): [ColumnType, string] => [{ kind: 'date' }, text]),
    [{ kind: 'timestamp' }, '0000-00-00 00:00:00'],
    [{ kind: 'timestamptz' }, '9999-12-31 23:59:59+00'],
    [{ kind: 'decimal', precision: 5, scale: 2 }, 'NaN'],
  ];
  const table = { ...tableOf(...misfits.map(([type]) => type)), key: [0, 1] };
  const row = ['1', ...misfits.map(([, text]) => text)];
  const { claim } = await owned();
  const first = await claim(table);
  await expect(put(first, table, [row])).rejects.toMatchObject({ code: 'unavailable' });
  const second = await claim(table);
  expect(second.target.identity).not.toBe(first.target.identity);
  await put(second, table, [row]);
  expect(await held(second, table)).toEqual([row]);
});

test('a new checkpoint outranks all that the tables hold', async () => {
  const { db, claim } = await owned();
  for (const title of ['first', 'second']) await put(await claim(), items, [['1', title]]);
  await db.run('drop table db.tailrace_checkpoints');
  await put(await claim(), items, [['1', 'newest']]);
  expect(await db.select('select title from db.items')).toEqual([{ title: 'newest' }]);
});

test('an old insert that arrives after a delete does not bring the row back, even after a merge', async () => {
  const { db, claim } = await owned();
  await put(await claim(), items, [['1', 'old']]);
  const late = await db.run('select * from db.items__rows format JSONEachRow');
  await deliver(await claim(), [state('delete', ['1', undefined])], 'later');
  await db.run('optimize table db.items__rows final');
  await db.run(`insert into db.items__rows format JSONEachRow ${late}`);
  expect(await db.select('select * from db.items')).toEqual([]);
});

test('many writes make one part', async () => {
  const { db, claim } = await owned();
  const owner = await claim();
  await db.run('system stop merges db.items__rows');
  await Promise.all(Array.from({ length: 20 }, (_, id) => owner.write([state('read', [`${id}`, 'x'])])));
  expect(await db.select('select count() as n, uniq(_part) as parts from db.items__rows')).toEqual([
    { n: '20', parts: '1' },
  ]);
});

test('small writes never run out of room, and large ones do', async () => {
  const owner = await (await owned()).claim();
  const writes = Array.from({ length: 1000 }, (_, id) => owner.write([state('read', [`${id}`, 'x'])], false));
  expect(owner.concurrency).toBeGreaterThan(writes.length);
  for (const id of ['1', '2']) writes.push(owner.write([state('read', [id, 'x'.repeat(9e6)])], false));
  expect(owner.concurrency).toBe(1);
  await Promise.all(writes);
  expect(owner.concurrency).toBeGreaterThan(writes.length);
});

test('a request can be left, removed by the owner, and left again', async () => {
  const { sink, claim } = await owned();
  expect(await sink.store.read('')).toEqual(new Map());
  await sink.store.write({ 'request/1': `it's\n\\` });
  const owner = await claim();
  expect(await sink.store.read('request/')).toEqual(new Map([['request/1', `it's\n\\`]]));
  await owner.save({ 'request/1': null, position: '1' });
  expect(await sink.store.read('request/')).toEqual(new Map());
  await sink.store.write({ 'request/1': 'again' });
  expect(await sink.store.read('request/')).toEqual(new Map([['request/1', 'again']]));
});

test('a row that a constraint refuses is named', async () => {
  const { db, claim } = await owned();
  const owner = await claim();
  await db.run(`alter table db.items__rows add constraint polite check ifNull(title, '') != 'rude'`);
  const written = put(owner, items, [
    ['1', 'fine'],
    ['7', 'rude'],
  ]);
  await expect(written).rejects.toMatchObject({
    code: 'rejected',
    message: expect.stringMatching(/public.items \(id=7\).*polite/),
  });
});

test('a table of somebody else is left alone', async () => {
  const { db, sink, claim } = await owned();
  await sink.store.write({});
  await db.run('create table db.items (id Int32) engine MergeTree order by id');
  await expect(claim()).rejects.toThrow('is there already');
  await claim({ ...items, schema: 'a', name: 'b_c' });
  await expect(claim({ ...items, schema: 'a_b', name: 'c' })).rejects.toThrow('keeps of a.b_c');
});

test('what the user added is named when it is in the way, and not waited out', async () => {
  const { db, claim } = await owned({ history: true });
  const wider = tableOf({ kind: 'text' });
  const setup = (message: RegExp) => ({ code: 'setup', message: expect.stringMatching(message) });
  await claim();
  for (const table of ['items__rows', 'items__history']) await db.run(`alter table db.${table} add column c0 Int8`);
  for (const table of ['items__rows', 'items__history']) {
    await expect(claim(wider)).rejects.toMatchObject(setup(new RegExp(`column c0, and ${table} has its own`)));
    await db.run(`alter table db.${table} rename column c0 to own_c0`);
  }
  const owner = await claim(wider);
  await db.run('create table db.totals (id Int32) engine Memory');
  await db.run('create materialized view db.feed to db.totals as select id from db.items__rows');
  await db.run('drop table db.totals');
  await expect(put(owner, wider, [['1', 'x']])).rejects.toMatchObject(setup(/totals/));
  await db.run('alter table db.items__rows add index mine c0 type bloom_filter');
  await expect(claim()).rejects.toMatchObject(setup(/mine/));
});

test('the owners of several lanes take turns to rebuild a table, and one that died is not waited for', async () => {
  const { db, sink } = await owned();
  const keyed = (bits: 32 | 64): Table => ({
    ...items,
    columns: [column('id', { kind: 'integer', bits }, `int${bits}`), items.columns[1]!],
  });
  const [a, b, c] = await Promise.all(['a', 'b', 'c'].map((lane) => sink.claim([lane])));
  const fill = (bits: 32 | 64) =>
    Promise.all(
      [a!, b!, c!].map(async (owner, at) => {
        const { identity } = await owner.prepare(keyed(bits), undefined);
        await put(owner, keyed(bits), [[`${bits + at}`, 'x']]);
        return identity;
      }),
    );
  for (const owner of [a!, b!, c!]) cleanUp(() => owner.release());
  for (const bits of [32, 64] as const) expect(new Set(await fill(bits)).size).toBe(1);
  expect((await held(a!, keyed(64))).map(([id]) => Number(id))).toEqual([32, 33, 34, 64, 65, 66]);

  // As c leaves things if it dies in a rebuild.
  await db.run(`insert into db.tailrace_checkpoints select flow, kind, name, '1 items__rows', version, 0
                from db.tailrace_checkpoints final where kind = 'owner' and name = 'c'`);
  const steps: string[] = [];
  const saved = a!.save({ position: 'later' }).then(() => steps.push('saved'));
  await b!.prepare({ ...items, name: 'other' }, undefined);
  steps.push('taken over');
  const successor = await sink.claim(['c']);
  cleanUp(() => successor.release());
  await saved;
  expect(steps).toEqual(['taken over', 'saved']);
});

test('a save that comes while a table is prepared does not take the change for damage', async () => {
  const [narrow, wide] = [tableOf({ kind: 'integer', bits: 32 }), tableOf({ kind: 'integer', bits: 64 })];
  const { sink, claim } = await owned();
  const owner = await claim(narrow);
  const preparing = owner.prepare(wide, narrow);
  await Promise.all([preparing, ...['1', '2', '3'].map((name) => owner.save({ [name]: 'saved' }))]);
  expect((await preparing).identity).not.toBe(owner.target.identity);
  expect((await sink.store.read('')).size).toBe(3);
});
