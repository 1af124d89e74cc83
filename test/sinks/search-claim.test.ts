// Drives the search sink through the sink contract itself, for what a source cannot be made to do on cue.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { type Cell } from '../../src/change/row.ts';
import type { Claim } from '../../src/change/sink.ts';
import type { ColumnType, Table } from '../../src/change/table.ts';
import { cleanUp } from '../support/index.ts';
import { bareSink, column, deliver, items, state } from './contract-fencing.ts';
import { searchProducts, searchServer } from './search-server.ts';

const tableOf = (types: Record<string, ColumnType>, key = [0]): Table => ({
  ...items,
  columns: Object.entries(types).map(([name, type]) => column(name, type, type.kind)),
  key,
});
const integer = { kind: 'integer', bits: 64 } as const;
const text = { kind: 'text' } as const;

const byText = (a: unknown, b: unknown) => (JSON.stringify(a) < JSON.stringify(b) ? -1 : 1);

async function readBack(claim: Claim, table: Table) {
  const rows: Cell[][] = [];
  for await (const page of claim.readBack!(table)) {
    for (const { after } of page) rows.push(table.columns.map((_, at) => after!.text(at)));
  }
  return rows.toSorted(byText);
}

describe.each(searchProducts)('%s', (_, product) => {
  async function setUp(indexOptions?: object) {
    const server = await searchServer(product);
    const alias = `${server.name}.public.items`;
    const indexes = indexOptions ? { [alias]: { table: 'items', ...indexOptions } } : {};
    const sink = await bareSink(server.name, { ...server.sink, indexes });
    const claim = async (table = items, lane = 'log') => {
      const claimed = await sink.claim([lane]);
      cleanUp(() => claimed.release());
      await claimed.prepare(table, undefined);
      return claimed;
    };
    const roundTrip = async (table: Table, rows: Cell[][]) => {
      const claimed = await claim(table);
      await claimed.write(rows.map((cells) => state('read', cells, table)));
      expect(await readBack(claimed, table)).toEqual(rows.toSorted(byText));
      return claimed;
    };
    return { ...server, alias, store: sink.store, claim, roundTrip };
  }

  test('takes every value, searchable where it can be, and reads it back exactly', async () => {
    const samples: [ColumnType, ...string[]][] = [
      [integer, '9007199254740993', '-9223372036854775808'],
      [{ ...integer, unsigned: true }, '18446744073709551615'],
      [{ kind: 'float', bits: 64 }, '0.30000000000000004', '1e+308', '-0', 'NaN', '-Infinity'],
      [{ kind: 'decimal' }, '12345678901234567890.123456789', 'NaN', `1${'0'.repeat(400)}`],
      [{ kind: 'boolean' }, 't', 'f'],
      [{ kind: 'bytes' }, '\\x00ff', '\\x'],
      [{ kind: 'date' }, '2024-03-04', '0044-03-15 BC', 'infinity', '0000-00-00', '5874897-12-31'],
      [{ kind: 'timestamptz' }, '2024-03-04 04:05:06.789012+00', '294276-12-31 23:59:59+00', '-infinity'],
      [{ kind: 'timestamp' }, '2024-03-04 04:05:06'],
      [{ kind: 'interval' }, 'P1Y2M3DT4H5M6.78S'],
      [{ kind: 'json' }, '{"n": 12345678901234567890,\n"a": [1, "b"]}', '7'],
      [text, '', 'line\n"quote" \\ 😀 \u2028', 'x'.repeat(40_000)],
      [{ kind: 'array', element: integer, delimiter: ',' }, '{1,NULL}', '{}', '{{1},{2}}', '[0:1]={1,2}'],
    ];
    const table = tableOf({ id: integer, ...Object.fromEntries(samples.map(([type], at) => [`c${at}`, type])) });
    const rows = [1, 2, 3, 4, 5, 6].map((id) => [`${id}`, ...samples.map((sample) => (sample[id] as string) ?? null)]);
    const { roundTrip, search, alias } = await setUp();
    await roundTrip(table, rows);
    const filter = [
      { term: { c0: '9007199254740993' } },
      { term: { 'c1.keyword': '18446744073709551615' } },
      { range: { c3: { gt: 1e19, lt: 1e20 } } },
      { range: { c7: { gte: '2024-03-04T04:05:06Z', lt: '2024-03-04T04:05:07Z' } } },
    ];
    expect(await search(alias, { bool: { filter } })).toMatchObject([{ id: 1 }]);
  });

  test('gives every key a document of its own, however long, empty or composite', async () => {
    const long = 'é'.repeat(300);
    const keys = ['', ' ', 'a', 'A', 'a/b?c', '007', '7', 'tailrace:guard', 'tail', '"\n', `${long}1`, `${long}2`];
    const single = tableOf({ id: text });
    const claim = await (
      await setUp()
    ).roundTrip(
      single,
      keys.map((key) => [key]),
    );
    await claim.write(keys.map((key) => state('delete', [key], single)));
    expect(await readBack(claim, single)).toEqual([]);
    const pairs = [
      ['a_b', 'c'],
      ['a', 'b_c'],
      ['a","b', ''],
      ['', 'a","b'],
      [long, '1'],
      [long, '2'],
    ];
    await (await setUp()).roundTrip(tableOf({ a: text, b: text }, [0, 1]), pairs);
  });

  test('embeds JSON as objects on request, and still reads it back byte for byte', async () => {
    const texts = ['{"stars": 5}', '[{"stars":1}, \n {"stars":2}]', ' {"stars":\r\n\t3}\r', 'null', '[\r\r{}]', '[]'];
    const { roundTrip, search, alias } = await setUp({
      embed_json: ['reviews'],
      mappings: { properties: { reviews: { type: 'nested' } } },
    });
    const rows = [...texts, null].map((json, id) => [`${id}`, json]);
    await roundTrip(tableOf({ id: integer, reviews: { kind: 'json' } }), rows);
    const query = { nested: { path: 'reviews', query: { range: { 'reviews.stars': { gt: 1 } } } } };
    expect((await search(alias, query)).map(({ id }) => id)).toEqual([0, 1, 2]);
  });

  test('overlapping writes to a key end on the last', async () => {
    const claim = await (await setUp()).claim();
    const steps = fc.sample(fc.tuple(fc.nat(30), fc.boolean()), { seed: 6, numRuns: 600 });
    const writes = Array.from({ length: 20 }, (_, batch) =>
      steps
        .slice(batch * 30, batch * 30 + 30)
        .map(([id, stays], at) => state(stays ? 'read' : 'delete', [`${id}`, `${batch * 30 + at}`])),
    );
    await Promise.all(writes.map((changes) => claim.write(changes)));
    const last = new Map(steps.map(([id, stays], at) => [id, stays ? [[`${id}`, `${at}`]] : []]));
    expect(await readBack(claim, items)).toEqual([...last.values()].flat().toSorted(byText));
  });

  test('a refused document inside a successful bulk stops the sink, and is named', async () => {
    const { call, claim, alias } = await setUp();
    await call('PUT', `/${alias}`, { mappings: { properties: { title: { type: 'long' } } } });
    const rows = [
      ['1', '10'],
      ['2', '8'],
      ['2', '9'],
      ['2', 'ten'],
    ];
    const writing = (await claim()).write(rows.map((cells) => state('read', cells)));
    await expect(writing).rejects.toMatchObject({
      code: 'rejected',
      message: expect.stringMatching(/items \(id=2\).*title/),
    });
  });

  test('an index that is blocked for a while is an outage', async () => {
    const { call, claim, alias } = await setUp();
    const claimed = await claim();
    await call('PUT', `/${alias}/_settings`, { 'index.blocks.write': true });
    await expect(claimed.write([state('read', ['1', 'a'])])).rejects.toMatchObject({ code: 'unavailable' });
  });

  test('a displaced claim can neither delete, nor create an index, nor save', async () => {
    const { claim, indexes, store, alias, search } = await setUp();
    const older = await claim();
    await deliver(await claim(), [state('read', ['1', 'new'])], 'new');
    const before = await indexes();
    await expect(older.write([state('delete', ['1', undefined])])).rejects.toMatchObject({ code: 'fenced' });
    await expect(older.save({ position: null })).rejects.toMatchObject({ code: 'fenced' });
    await expect(older.prepare(items, items)).rejects.toMatchObject({ code: 'fenced' });
    expect(await indexes()).toEqual(before);
    expect(await search(alias)).toEqual([{ id: 1, title: 'new' }]);
    expect(await store.read('')).toEqual(new Map([['position', 'new']]));
  });

  test('claims of different lanes stand side by side', async () => {
    const { claim, alias, search } = await setUp();
    const [first, second] = [await claim(items, '0'), await claim(items, '1')];
    await claim(items, '1');
    await deliver(first, [state('read', ['1', 'first'])], 'first');
    await expect(second.write([state('read', ['2', 'second'])])).rejects.toMatchObject({ code: 'fenced' });
    expect(await search(alias)).toEqual([{ id: 1, title: 'first' }]);
  });

  test("outranks a stranger's versions, and its own after the checkpoint is lost", async () => {
    const { call, claim, alias, search, name } = await setUp();
    const foreign = (version: string) =>
      call('PUT', `/${alias}/_doc/1?version_type=external&version=${version}`, { id: 1, title: 'foreign' });
    const overwrite = async (title: string) => {
      await deliver(await claim(), [state('read', ['1', title])], title);
      expect(await search(alias)).toEqual([{ id: 1, title }]);
    };
    await foreign('1700000000000');
    await overwrite('first');
    await call('DELETE', `/tailrace.${name}.out`);
    await overwrite('second');
    const claimed = await claim();
    await foreign('1700000000000000001');
    await expect(claimed.write([state('read', ['1', 'lost'])])).rejects.toMatchObject({ code: 'unavailable' });
    await overwrite('third');
  });

  test('a column of another type gets a new index, which searches see once it is whole', async () => {
    const { claim, alias, search, indexes, name } = await setUp();
    const numbered = tableOf({ id: integer, title: integer });
    await deliver(await claim(numbered), [state('read', ['1', '10'], numbered)], 'a');
    const { identity } = await (await claim(numbered)).prepare(items, numbered);
    const resumed = await claim(items);
    expect(await resumed.prepare(items, items)).toMatchObject({ identity, empty: true });
    await deliver(resumed, [state('read', ['2', 'two words'])], 'b');
    expect(await search(alias)).toMatchObject([{ id: 1 }, { id: 2 }]);
    await resumed.write([state('read', ['1', '10'])]);
    await resumed.copied!(items);
    expect(await search(alias, { match: { title: 'words' } })).toEqual([{ id: 2, title: 'two words' }]);
    expect(await indexes()).toEqual([`${alias}-2`, `tailrace.${name}.out`]);
  });

  test("a rebuild keeps the mappings, analyzers and aliases of the user's own index", async () => {
    const { call, claim, alias, search, name } = await setUp();
    await call('PUT', `/${alias}`, {
      settings: { analysis: { analyzer: { cased: { tokenizer: 'standard' } } } },
      mappings: {
        dynamic: 'strict',
        properties: { id: { type: 'keyword' }, title: { type: 'text', analyzer: 'cased' } },
      },
      aliases: { [`${name}-shown`]: { filter: { term: { id: '1' } } } },
    });
    const claimed = await claim();
    await claimed.rebuild!(items);
    await claimed.write([state('read', ['1', 'A']), state('read', ['2', 'a'])]);
    await claimed.copied!(items);
    expect(await search(alias, { match: { title: 'a' } })).toMatchObject([{ id: 2 }]);
    expect(await search(`${name}-shown`)).toMatchObject([{ id: 1 }]);
  });

  test('an alias for a part of an index is refused, as the rest is not ours', async () => {
    const { call, claim, alias, name } = await setUp();
    await call('PUT', `/${name}-tenants`, { aliases: { [alias]: { filter: { term: { tenant: 'a' } } } } });
    await expect(claim()).rejects.toThrow("may hold others' documents");
  });

  test('a rebuild keeps a name that starts as our own do', async () => {
    const { sink, name, search } = await searchServer(product);
    const alias = `tailrace.${name}-items`;
    const claimed = await (await bareSink(name, { ...sink, indexes: { [alias]: { table: 'items' } } })).claim(['log']);
    cleanUp(() => claimed.release());
    await claimed.rebuild!(items);
    await claimed.write([state('read', ['1', 'A'])]);
    await claimed.copied!(items);
    expect(await search(alias)).toMatchObject([{ id: 1 }]);
  });

  test('the store creates nothing to read, and lists more records than fit a page', async () => {
    const { store, indexes } = await setUp();
    expect(await store.read('')).toEqual(new Map());
    expect(await indexes()).toEqual([]);
    await store.write(Object.fromEntries(Array.from({ length: 1200 }, (_, at) => [`table/${at}`, `"${at}"\n`])));
    await store.write({ 'table/7': null, request: 'x' });
    const records = await store.read('table/');
    expect([records.size, records.get('table/1199')]).toEqual([1199, '"1199"\n']);
  });
});
