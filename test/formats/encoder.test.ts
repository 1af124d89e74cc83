import fc from 'fast-check';
import { expect, test } from 'vitest';
import { eventId } from '../../src/change/change.ts';
import { ByteWriter } from '../../src/formats/byte-writer.ts';
import { debeziumReader } from '../../src/formats/debezium/read-message.ts';
import { writeText } from '../../src/formats/json/write-string.ts';
import { createDecoder } from '../../src/formats/messages/decoder.ts';
import { plainRow } from '../../src/formats/plain-row.ts';
import { cellsOf, changeOf, encode, INTEGER, tableOf, TEXT } from './messages.ts';

const table = tableOf({ id: INTEGER, note: TEXT });
const parsed = (bytes: Buffer | null) => bytes && JSON.parse(bytes.toString());

test("an insert is Debezium's envelope, with an id that survives replay", () => {
  const change = changeOf(table, undefined, ['9007199254740993', null]);
  const { topic, key, value, headers } = encode([change])[0]!;
  expect([topic, String(key), headers]).toEqual([
    'shop.public.t',
    '{"id":9007199254740993}',
    { 'tailrace.id': eventId(change) },
  ]);
  expect(String(value).replace(/(\d{13}),"ts_us":\1(?:000),"ts_ns":\1(?:000000)/, 'NOW')).toBe(
    '{"before":null,"after":{"id":9007199254740993,"note":null},"source":{"version":"3.7.1.Tailrace","connector":"postgresql",' +
      '"name":"shop","ts_ms":1700000000123,"snapshot":"false","db":"db","sequence":"[\\"800\\",\\"850\\"]","ts_us":1700000000123456,' +
      '"ts_ns":1700000000123456000,"schema":"public","table":"t","txId":7,"lsn":850,"xmin":null,"origin":null,"origin_lsn":null},' +
      '"transaction":null,"op":"c","ts_ms":NOW}',
  );
});

test('a key change is a delete, a tombstone and a create, linked, each with its own id', () => {
  const messages = encode([changeOf(table, ['1', undefined], ['2', 'a'])]);
  expect(
    messages.map(({ key, value, headers }) => [String(key), parsed(value)?.op, Object.values(headers)[0]]),
  ).toEqual([
    ['{"id":1}', 'd', '{"id":2}'],
    ['{"id":1}', undefined, '{"id":2}'],
    ['{"id":2}', 'c', '{"id":1}'],
  ]);
  expect(new Set(messages.map(({ headers }) => headers['tailrace.id'])).size).toBe(3);
  expect(parsed(messages[0]!.value).before).toEqual({ id: 1 });
});

test('there is no tombstone without a key, or when they are turned off', () => {
  expect(encode([changeOf(table, ['1', 'a'], undefined)], { tombstones: false })).toHaveLength(1);
  expect(encode([changeOf({ ...table, key: [] }, ['1', 'a'], undefined)])).toMatchObject([{ key: null }]);
});

test('headers name the columns that were read again or left out', () => {
  const wide = tableOf({ id: INTEGER, a: TEXT, b: TEXT });
  const change = changeOf(wide, undefined, ['1', 'later', undefined], { op: 'update', reread: [1] });
  const [message] = encode([change]);
  expect(parsed(message!.value).after).toEqual({ id: 1, a: 'later' });
  expect(message!.headers).toMatchObject({ 'tailrace.reread': '["a"]', 'tailrace.unsent': '["b"]' });
  expect(encode([change], { debezium: {} })[0]!.headers).toMatchObject({ 'tailrace.unsent': '["b"]' });
});

test('odd names stay names', () => {
  const odd = tableOf({ id: INTEGER, ['__proto__']: TEXT, 'a"\\\n': TEXT }, { name: 'é "x"' });
  const change = changeOf(odd, undefined, ['1', 'p', 'q']);
  const { topic, value } = encode([change])[0]!;
  expect([topic, parsed(value).source.table]).toEqual(['shop.public.___x_', 'é "x"']);
  expect(cellsOf(createDecoder(odd).value(value!).after)).toEqual(['1', 'p', 'q']);
  expect(Object.entries(plainRow(odd, change.after!))).toEqual([
    ['id', 1n],
    ['__proto__', 'p'],
    ['a"\\\n', 'q'],
  ]);
});

test('a commit time is read from the milliseconds where an older Debezium has no more', () => {
  const value = '{"before":null,"after":{"id":1,"note":null},"source":{"ts_ms":1700000000123},"op":"c","ts_ms":5}';
  expect(createDecoder(table).value(Buffer.from(value)).time).toBe(1_700_000_000_123_000);
});

test('any text is written as the JSON of that text', () => {
  const unit = fc.oneof(
    fc.constantFrom(...' !"#[\\]\u001f\u007f\0ab'.split('')),
    fc.string({ unit: 'binary', maxLength: 1 }),
  );
  const property = fc.property(
    fc.string({ unit, maxLength: 60, size: 'max' }),
    fc.constantFrom(1, 1, 200),
    (part, times) => {
      const out = new ByteWriter(1);
      writeText(out, part.repeat(times));
      expect(parsed(out.contents())).toBe(part.repeat(times));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('any safe integer is written as its digits', () => {
  const property = fc.property(fc.oneof(fc.maxSafeInteger(), fc.integer({ min: -5, max: 2e9 })), (value) => {
    const out = new ByteWriter(1);
    out.integer(value);
    expect(out.contents().toString()).toBe(String(value));
  });
  const examples = [[0], [1e9], [999_999_999], [9_007_198_999_999_999]] as [number][];
  fc.assert(property, { seed: 1, numRuns: 2000, examples });
});

test('a writer gives back the memory of a huge value', () => {
  const out = new ByteWriter();
  writeText(out, 'x'.repeat(20 << 20));
  out.clear();
  expect(out.bytes.length).toBeLessThan(1 << 20);
});

test('a value of an older type is an error that names its column or, if asked, NULL', () => {
  const [message] = encode([changeOf(table, undefined, ['1', 'words'])]);
  const changed = tableOf({ id: INTEGER, note: INTEGER });
  expect(() => createDecoder(changed).value(message!.value!)).toThrow('Column note');
  expect(cellsOf(createDecoder(changed, { lenient: true }).value(message!.value!).after)).toEqual(['1', null]);
});

test("a value that Debezium's encoding cannot hold stops the sink, unless told otherwise", () => {
  const change = changeOf(tableOf({ id: INTEGER, n: { kind: 'decimal' } }), undefined, ['1', 'NaN']);
  expect(() => encode([change], { debezium: {} })).toThrow('public.t.n holds a decimal that is NaN');
  expect(parsed(encode([change], { debezium: { unconvertible: 'warn' } })[0]!.value).payload.after.n).toBeNull();
});

test('a mask that cannot hide its column is refused', () => {
  const debezium = { masks: [{ columns: ['.*\\.id'], stars: 3 }] };
  expect(() => encode([changeOf(table, undefined, ['1', 'a'])], { debezium })).toThrow('id cannot be masked');
});

test("Debezium's TOAST placeholder is read as unsent, and a message with no schema is refused", () => {
  const change = changeOf(table, undefined, ['1', '__debezium_unavailable_value'], { op: 'update' });
  const [[embedded], [bare]] = [encode([change], { debezium: {} }), encode([change])];
  expect(cellsOf(debeziumReader()(embedded!.key, embedded!.value!)!.after)).toEqual(['1', undefined]);
  expect(() => debeziumReader()(bare!.key, bare!.value!)).toThrow('has no schema');
});

test('a damaged message is read or refused as undecodable, and never gives a cell that breaks JSON', () => {
  const rich = tableOf({
    id: INTEGER,
    f: { kind: 'float', bits: 64 },
    n: { kind: 'decimal' },
    at: { kind: 'timestamptz' },
    on: { kind: 'date' },
    b: { kind: 'bytes' },
    list: { kind: 'array', element: INTEGER, delimiter: ',' },
    words: { kind: 'array', element: TEXT, delimiter: ',' },
  });
  const cells = [
    '1',
    '1e+20',
    '1.5',
    '2024-03-04 04:05:06.7+00',
    '0044-03-15 BC',
    '\\x00ff',
    '[0:1]={1,NULL}',
    '{"é\\"",b}',
  ];
  const readPlain = createDecoder(rich);
  for (const debezium of [undefined, {}]) {
    const { key, value } = encode([changeOf(rich, undefined, cells)], { debezium })[0]!;
    const near = value!.indexOf('"after":{');
    const place = fc.oneof(fc.nat(value!.length - 1), fc.integer({ min: near, max: near + 200 }));
    const edit = fc.tuple(
      place,
      fc.nat(3),
      fc.constantFrom('', '"', '\\', '[', ']', '{', '}', ',', '-', '9', 'null', '\xff', '['.repeat(9999)),
    );
    const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), (edits) => {
      const text = edits.reduce(
        (so, [at, cut, put]) => so.slice(0, at) + put + so.slice(at + cut),
        value!.toString('latin1'),
      );
      let read;
      try {
        const bytes = Buffer.from(text, 'latin1');
        read = debezium ? debeziumReader()(key, bytes) : { ...readPlain.value(bytes), table: rich };
      } catch (error) {
        return void expect(error).toMatchObject({ code: 'undecodable' });
      }
      if (read?.after) parsed(encode([changeOf(read.table, undefined, cellsOf(read.after))])[0]!.value);
    });
    fc.assert(property, { seed: 1, numRuns: 3000 });
  }
});
