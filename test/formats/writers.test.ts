import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parseArray } from '../../src/formats/array-literal.ts';
import { ByteWriter, Literal } from '../../src/formats/byte-writer.ts';
import { canonicalFloat } from '../../src/formats/canonical-float.ts';
import { writeJavaText } from '../../src/formats/debezium/java.ts';
import { debeziumOptions } from '../../src/formats/debezium/options.ts';
import { Moment } from '../../src/formats/debezium/types/calendar.ts';
import { render } from '../../src/formats/debezium/types/codec.ts';
import { postgresCodec } from '../../src/formats/debezium/types/postgres.ts';
import { BASE64, BASE64_URL, writeHexAsBase64 } from '../../src/formats/json/write-base64.ts';
import { readFloat } from '../../src/formats/read-number.ts';
import { changeOf, encode, INTEGER, tableOf, TEXT, TRANSACTION } from './messages.ts';

test('a message is the same whichever changes were encoded before it', () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  onTestFinished(() => void vi.useRealTimers());
  const tables = (['postgresql', 'mysql'] as const).map((dialect) => tableOf({ id: INTEGER, note: TEXT }, { dialect }));
  const later = { id: '18', commit: 1200, time: 1_700_000_009_000_001, previous: 950 };
  const transactions = [TRANSACTION, later, { ...later, id: '19', origin: { name: 'east', lsn: '5' } }];
  const row = fc.constantFrom(['1', 'a'], ['2', null]);
  const run = fc.tuple(
    fc.constantFrom(...tables),
    fc.constantFrom(...transactions),
    fc.array(fc.tuple(fc.option(row, { nil: undefined, freq: 2 }), row, fc.nat(1)), { maxLength: 6 }),
    fc.constantFrom({}, { op: 'read', before: undefined } as const),
  );
  const property = fc.property(fc.array(run, { maxLength: 5 }), (runs) => {
    const changes = runs.flatMap(([table, transaction, rows, kind]) =>
      rows.map(([before, after, offset], ordinal) =>
        changeOf(table, before, after, { transaction, ordinal, offset, ...kind }),
      ),
    );
    const texts = (some: typeof changes) => encode(some).map(({ value, headers }) => [value?.toString(), headers]);
    expect(texts(changes)).toEqual(changes.flatMap((change) => texts([change])));
  });
  fc.assert(property, { seed: 1, numRuns: 60 });
});

test('a literal is copied exactly, even if its bytes spell a NaN', () => {
  const property = fc.property(
    fc.array(fc.constantFrom(0, 1, 0x7f, 0xf0, 0xff), { maxLength: 60, size: 'max' }),
    (bytes) => {
      const out = new ByteWriter(1);
      out.literal(new Literal(Uint8Array.from(bytes)));
      expect([...out.contents()]).toEqual(bytes);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300, examples: [[[1, 0, 0, 0, 0, 0, 0xf0, 0x7f]]] });
});

test.each([0, 1, 2, 47, 48, 49, 50, 24_576, 24_577, 60_002])('%i bytes are written as their base64', (length) => {
  const bytes = Buffer.from(Array.from({ length }, (_, at) => at * 251));
  const hex = Buffer.from(`\\x${bytes.toString('hex')}`);
  const written = (alphabet: Buffer) => {
    const out = new ByteWriter(1);
    writeHexAsBase64(out, hex, 2, hex.length, alphabet);
    return JSON.parse(out.contents().toString());
  };
  expect(written(BASE64)).toBe(bytes.toString('base64'));
  expect(written(BASE64_URL)).toBe(bytes.toString('base64').replaceAll('+', '-').replaceAll('/', '_'));
});

test('a string is escaped as Jackson would, wherever its surrogate pairs fall', () => {
  const unit = fc.constantFrom('a', '"', '\n', 'é', '注', '\uffff', '\u{10000}', '👍', '\u{10ffff}');
  const property = fc.property(fc.string({ unit, maxLength: 40, size: 'max' }), (text) => {
    const out = new ByteWriter(1);
    out.text('📦');
    writeJavaText(out, text);
    const escape = (half: string) => `\\u${half.charCodeAt(0).toString(16).toUpperCase()}`;
    expect(out.contents().toString()).toBe(`📦${JSON.stringify(text).replaceAll(/[\ud800-\udfff]/g, escape)}`);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('a float is read as its text would be', () => {
  const decimal = fc.tuple(fc.integer(), fc.nat(9)).map(([digits, scale]) => digits / 10 ** scale);
  const property = fc.property(fc.oneof(decimal, fc.double()), (value) => {
    const cell = Buffer.from(`.${canonicalFloat(value, 64)}1`);
    expect(readFloat(cell, 1, cell.length - 1)).toBe(value);
  });
  fc.assert(property, { seed: 1, numRuns: 1000, examples: [[-0], [NaN], [-Infinity], [1e20], [1e-5]] });
});

test.each(['', 'a', '{', '{a', '{"a}', '{"a\\"}', '{"a"b}', '{a}}', '{{a}', '[0:1]=', '{{{{{{{a}}}}}}}'])(
  'the array %j is refused',
  (literal) => expect(() => parseArray(literal, ',', String)).toThrow('malformed'),
);

test('every day of the 400 years in which the calendar repeats has the date that Date gives it', () => {
  const moment = new Moment();
  const wrong = Array.from({ length: 146_097 }, (_, at) => at - 800_000).filter((days) => {
    const date = new Date(days * 86_400_000);
    moment.days = days;
    const isRight = moment.year === date.getUTCFullYear() && moment.month === date.getUTCMonth() + 1;
    return !isRight || moment.day !== date.getUTCDate() || moment.days !== days;
  });
  expect(wrong).toEqual([]);
});

test.each([
  ['[]', '[]'],
  ['[1]', '[1.0]'],
  ['[-0.25,3,1e-05]', '[-0.25,3.0,1.0E-5]'],
])("the vector %s is written as Java's floats", (cell, json) => {
  const modes = { ...debeziumOptions.parse({}), copied: false, numeric: false, guard: (write) => write };
  expect(render(postgresCodec(TEXT, 'vector', modes).write, cell)).toBe(json);
});
