// Drives the replica through the sink contract itself, for what a source cannot be made to do on cue.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Change, copyTransaction, type Operation } from '../../src/change/change.ts';
import { silentLogger } from '../../src/change/logger.ts';
import { type Cell, Row } from '../../src/change/row.ts';
import { select } from '../../src/change/selection.ts';
import type { Claim } from '../../src/change/sink.ts';
import type { Column, ColumnType, Table } from '../../src/change/table.ts';
import { createSink } from '../../src/sinks/postgres/index.ts';
import { options } from '../../src/sinks/postgres/options.ts';
import { cleanUp, postgresDatabase } from '../support/index.ts';

const column = (name: string, type: ColumnType, nativeType: string): Column => ({
  name,
  id: name,
  type,
  nativeType,
  builtIn: true,
  nullable: true,
  generated: false,
});
const items: Table = {
  dialect: 'postgresql',
  database: 'shop',
  schema: 'public',
  name: 'items',
  columns: [
    column('id', { kind: 'integer', bits: 32 }, 'integer'),
    column('a', { kind: 'text' }, 'text'),
    column('b', { kind: 'text' }, 'text'),
  ],
  key: [0],
  oldRow: 'key',
};

const change = (op: Operation, before?: Cell[], after?: Cell[], table = items): Change => ({
  op,
  table,
  before: before && Row.of(before),
  after: after && Row.of(after),
  transaction: copyTransaction(),
  ordinal: 0,
  offset: 0,
});

async function replica(schema = '') {
  const db = await postgresDatabase(schema);
  const context = { name: 'shop', sinkName: 'copy', selection: select('public'), log: silentLogger };
  const sink = createSink(options.parse({ type: 'postgres', url: db.url }), context);
  cleanUp(() => sink.close());
  const claim = async (table = items, lane = 'log') => {
    const claimed = await sink.claim([lane]);
    cleanUp(() => claimed.release());
    await claimed.prepare(table, undefined);
    await claimed.save({});
    return claimed;
  };
  return { db, sink, claim };
}

async function held(claim: Claim, table = items) {
  const rows: Cell[][] = [];
  for await (const changes of claim.readBack!(table)) {
    rows.push(...changes.map(({ after }) => table.columns.map((_, at) => after!.text(at))));
  }
  return rows;
}

const text = fc.option(fc.string({ unit: fc.constantFrom('😀', ...'ab\\N\t\n\r.",é'.split('')), maxLength: 4 }));
const step = fc.record({
  kind: fc.constantFrom('put', 'put', 'put', 'move', 'move', 'move', 'delete', 'read'),
  key: fc.nat(4),
  to: fc.nat(4),
  cells: fc.tuple(fc.oneof(text, fc.constant(undefined)), fc.oneof(text, fc.constant(undefined))),
});

test.each([
  ['of its own making', ''],
  ['with a column of the user', 'create table items (id int primary key, a text, b text, mine serial unique)'],
])('any run of changes ends as it would one at a time, in a table %s', async (_, schema) => {
  const claim = await (await replica(schema)).claim();
  const runs = fc.array(fc.array(step, { maxLength: 25, size: 'max' }), { minLength: 2, maxLength: 3 });
  const property = fc.asyncProperty(runs, async (batches) => {
    const model = new Map<number, Cell[]>();
    const writes = [claim.write([change('delete', ['0']), ...[1, 2, 3, 4].map((id) => change('delete', [`${id}`]))])];
    for (const steps of batches) {
      const changes = steps.flatMap(({ kind, key, to, cells }) => {
        const old = model.get(key);
        const oldKey = [`${key}`, undefined, undefined];
        if (kind === 'delete') return model.delete(key) ? change('delete', oldKey) : [];
        if (!old || kind === 'read') {
          model.set(key, [`${key}`, ...cells.map((cell) => cell ?? null)]);
          return change(kind === 'read' ? 'read' : 'insert', undefined, model.get(key));
        }
        const id = kind === 'move' && !model.has(to) ? to : key;
        model.delete(key);
        model.set(id, [`${id}`, ...cells.map((cell, at) => (cell === undefined ? old[at + 1] : cell))]);
        return change('update', id === key ? undefined : oldKey, [`${id}`, ...cells]);
      });
      writes.push(claim.write(changes));
    }
    await Promise.all([...writes, claim.save({})]);
    expect(await held(claim)).toEqual([...model].toSorted(([a], [b]) => a - b).map(([, row]) => row));
  });
  await fc.assert(property, { seed: 4, numRuns: 120 });
});

test('many rows keep their bytes through COPY and back, also over keys that are taken', async () => {
  const claim = await (await replica()).claim();
  for (const seed of [1, 2]) {
    const rows = fc.sample(fc.tuple(text, text), { seed, numRuns: 500 }).map((cells, id) => [`${id}`, ...cells]);
    for (const id of [200, 201, 202]) rows[id]![1] = `${seed}\n`.repeat(1_000_000);
    await claim.write(rows.map((row) => change('read', undefined, row)));
    await claim.save({});
    expect(await held(claim)).toEqual(rows);
  }
});

test('rows and their checkpoint appear together, or not at all', async () => {
  const { db, sink, claim } = await replica();
  const first = await claim();
  await first.write([change('insert', undefined, ['1', 'a', 'b'])]);
  await first.save({ position: '1', request: 'x' });
  await first.write([change('insert', undefined, ['2', 'a', 'b'])]);
  await first.release();
  const second = await claim();
  await second.save({ request: null });
  expect(await db.sql('select id from items')).toEqual([{ id: '1' }]);
  expect(await sink.store.read('')).toEqual(new Map([['position', '1']]));
});

test('reading the checkpoint creates nothing', async () => {
  const { db, sink } = await replica();
  expect(await sink.store.read('')).toEqual(new Map());
  expect(await db.value(`select to_regnamespace('tailrace')`)).toBeNull();
});

test('an older claim can neither write nor save, but one of another lane can', async () => {
  const { db, claim } = await replica();
  const [writer, other] = [await claim(), await claim(items, 'other')];
  const saver = await claim();
  await claim();
  await expect(writer.write([change('insert', undefined, ['1', 'a', 'b'])])).rejects.toMatchObject({ code: 'fenced' });
  await expect(saver.save({ position: '1' })).rejects.toMatchObject({ code: 'fenced' });
  await other.write([change('insert', undefined, ['2', 'a', 'b'])]);
  await other.save({});
  expect(await db.sql('select id from items')).toEqual([{ id: '2' }]);
});

test('a frozen owner with an open transaction does not block the next', async () => {
  const { db, claim } = await replica();
  const frozen = await claim();
  await frozen.write([change('insert', undefined, ['1', 'old', null])]);
  const next = await claim();
  await next.write([change('insert', undefined, ['1', 'new', null])]);
  await next.save({});
  await expect(frozen.save({ position: 'old' })).rejects.toMatchObject({ code: 'unavailable' });
  expect(await db.sql('select a from items')).toEqual([{ a: 'new' }]);
});

test('commits are synchronous even where the database says otherwise', async () => {
  const { db, claim } = await replica(`
    create table items (id int primary key, a text, b text, mode text default current_setting('synchronous_commit'))`);
  await db.sql(`alter database ${db.name} set synchronous_commit = off`);
  const owner = await claim();
  await owner.write([change('insert', undefined, ['1', 'a', 'b'])]);
  await owner.save({});
  expect(await db.value('select mode from items')).toBe('on');
});

test('every MySQL value is stored, and reads back as it was', async () => {
  const table: Table = {
    ...items,
    dialect: 'mysql',
    columns: [
      column('id', { kind: 'text' }, 'varchar(10)'),
      column('big', { kind: 'integer', bits: 64, unsigned: true }, 'bigint unsigned'),
      column('day', { kind: 'date' }, 'date'),
      column('at', { kind: 'timestamp', precision: 6 }, 'datetime(6)'),
      column('doc', { kind: 'json' }, 'json'),
    ],
  };
  const rows = [
    ['a\0', '18446744073709551615', '0000-00-00', '0000-00-00 00:00:00', '{"b": 1.0, "a": "\\u0000"}'],
    ['b␀', '0', '9999-12-31', '0001-01-01 00:00:00.000001', 'null'],
    ['c␛\0␛␀', null, '2024-00-15', null, null],
    ['d', null, '2023-02-31', null, null],
  ];
  const { db, claim } = await replica();
  const owner = await claim(table);
  await owner.write(rows.map((row) => change('insert', undefined, row, table)));
  await owner.settle!();
  await owner.save({});
  expect(await held(owner, table)).toEqual(rows);
  expect((await db.sql(`select id, at, pg_typeof(big) big, pg_typeof(day) as day from items order by id`))[0]).toEqual({
    id: 'a␀',
    at: '-infinity',
    big: 'numeric',
    day: 'text',
  });
});

test('new tables are committed in hundreds, but never together with rows that have no checkpoint', async () => {
  const { db, sink } = await replica();
  const claim = await sink.claim(['log']);
  cleanUp(() => claim.release());
  const createHundred = async (prefix: string) => {
    for (let at = 0; at < 100; at++) await claim.prepare({ ...items, name: prefix + at, key: [] }, undefined);
    return (await db.sql(`select from pg_tables where schemaname = 'public'`)).length;
  };
  expect(await createHundred('a')).toBe(100);
  await claim.write([change('insert', undefined, ['1', 'a', 'b'], { ...items, name: 'a0', key: [] })]);
  expect(await createHundred('b')).toBe(100);
  expect(await db.sql('select from a0')).toEqual([]);
});
